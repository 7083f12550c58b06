"""A supervised deck: it watches and drafts, and a person signs. Nothing here knows what an order is."""
