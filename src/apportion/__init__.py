"""What is each piece of your data worth?"""

import lazy_loader

__version__ = "0.1.0"

# The names are in `__init__.pyi`, where editors see them. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
