"""What can sit in a tier. Each kind is imported only by a pod that names it."""
