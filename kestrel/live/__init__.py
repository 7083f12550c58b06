"""Paper and live: the wiring that puts a pod on today's market."""
