"""Runs and grades as single HTML files that work offline, and fills as a table."""
