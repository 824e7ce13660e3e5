"""Write message-passing rules for factor graphs, have their mathematics checked, and run them."""

import lazy_loader

# The public names stand in __init__.pyi and load on first use, so the pytest plugin imports no numpy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
