"""Units, safe text and refusals, which everything else uses."""
