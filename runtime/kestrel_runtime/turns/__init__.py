"""Turns and owner acts: each statement is admitted or refused on its own, and then carried out."""
