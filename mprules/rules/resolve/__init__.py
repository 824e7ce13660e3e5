"""The registry of declarations, the inputs that a factorisation delivers, and the rule that takes them."""
