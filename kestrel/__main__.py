from kestrel.cli import main

main(prog_name="kestrel")
