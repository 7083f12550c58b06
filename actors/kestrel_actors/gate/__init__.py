"""The Gate: it hosts the core and writes the Bus, and nothing reaches either but through it."""
