"""What a run came to, read from its Bus."""
