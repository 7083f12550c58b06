"""Tapes: from users' files, or from a seed, to batches for the core."""
