"""A seeded simulation in which authors of every tier do their worst, over tapes that are no better."""
