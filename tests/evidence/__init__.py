"""Benchmarks and long simulations. Each is run with `python -m`."""
