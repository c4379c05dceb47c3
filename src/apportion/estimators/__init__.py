"""The methods of valuation. Pass one as `method=` to set its options, or subclass `Estimator`."""

import lazy_loader

# The names are in `__init__.pyi`, where editors see them. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
