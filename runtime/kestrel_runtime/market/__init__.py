"""What the tape says: the calendar, contracts, quotes, indicators and fair value, each as of a moment."""
