"""A deck's web page. It has no script, and loads nothing from anywhere else."""
