"""The inputs on which a rule is tried."""
