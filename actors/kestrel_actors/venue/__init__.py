"""The Venue: orders out to a broker, and what the broker says back in."""
