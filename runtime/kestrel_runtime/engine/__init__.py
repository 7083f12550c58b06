"""What every decision works with: the agenda, and the one way to emit an event."""
