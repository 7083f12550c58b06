"""The Pod, its Books, Plans, positions and orders. They change only by applying events."""
