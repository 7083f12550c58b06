"""The cockpit: one rendering of the oversight model."""
