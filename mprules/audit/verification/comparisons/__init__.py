"""Holding a result to the node's definition: what to measure, how close it must be, and when that is certain."""
