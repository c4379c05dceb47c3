"""Which rows to drop, and the evidence for it."""
