"""Solving a region by elimination. Its nodes' factors are read off their rules, so any author's node can join in."""
