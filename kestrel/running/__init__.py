"""Running a pod, and stopping one at a moment to show its Frame."""
