"""The run file: the Bus, and the ticks that a paper or live run records."""
