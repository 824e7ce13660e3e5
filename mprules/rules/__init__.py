"""Nodes, rules and algorithms: how they are declared, found and called."""
