"""What rows, owners and cells are worth."""
