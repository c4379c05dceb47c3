"""Plots that take a result and an `ax`, return the `ax`, and leave Matplotlib's settings alone."""

import lazy_loader

# The names are in `__init__.pyi`, where editors see them. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
