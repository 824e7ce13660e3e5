"""Testing rules with pytest: tables of cases, and a plugin that verifies every rule."""

import lazy_loader

# pytest imports this package in every project, so its names load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
