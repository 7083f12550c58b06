"""The simulated venue: how orders fill on a tape."""
