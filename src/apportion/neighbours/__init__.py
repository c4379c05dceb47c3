"""Nearest neighbours: sources of nearness, rankings, and the exact kernels."""
