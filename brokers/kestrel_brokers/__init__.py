"""The only code in Kestrel that can send an order."""
