"""The audit: replaying a run, and comparing bytes."""
