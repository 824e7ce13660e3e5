"""The decorators: they check a declaration and file it in the registry."""
