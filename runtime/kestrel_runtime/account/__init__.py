"""What a broker says of orders and positions, and what the Pod makes of it. Nothing here sends a corrective trade."""
