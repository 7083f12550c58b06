"""a deck's front: the deck file, brokers' exports, and what every way in may do and see."""
