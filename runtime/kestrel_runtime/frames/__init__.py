"""What an agent is shown: its card, and a Frame at each wake."""
