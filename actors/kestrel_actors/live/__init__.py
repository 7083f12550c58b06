"""A Pod on today's market: its Feed, its Gate and its Venue."""
