"""Checks before a run: of Plans, of a tape, and of the models that a pod names."""
