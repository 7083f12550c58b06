"""Interactive Brokers, through a Gateway or TWS."""
