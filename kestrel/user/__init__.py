"""What is the user's on this machine: folders, text files, owners' keys and secrets."""
