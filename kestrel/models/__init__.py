"""The models that a pod file names: their settings, prices and keys, and connecting to them."""
