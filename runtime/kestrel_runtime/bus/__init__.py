"""What can be on the Bus, its bytes, and what is signed."""
