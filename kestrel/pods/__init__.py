"""Pod files and the Plans that they name, read and checked before anything runs."""
