"""A supervised deck's actors: its Gate, its quotes and its sweep. There is no Venue."""
