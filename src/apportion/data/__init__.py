"""Checking the user's rows, and encoding them for a model."""
