"""The `kestrel` command with its clock moved so that the market is open.

python -m tests.support.live.shifted NS ARGUMENTS
"""

import os
import subprocess
import sys
import time
from pathlib import Path


def launch(shift, *arguments, **streams):
    paths = filter(None, [str(Path(__file__).parents[3]), os.environ.get("PYTHONPATH")])
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-m", "tests.support.live.shifted", str(shift), *map(str, arguments)]
    return subprocess.Popen(command, env=environment, text=True, **streams)


if __name__ == "__main__":
    from kestrel.cli import main
    from kestrel_actors.support import clock

    clock.now = lambda: time.time_ns() + int(sys.argv[1])
    main(sys.argv[2:], "kestrel")
