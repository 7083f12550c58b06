"""Small things that several actors need."""
