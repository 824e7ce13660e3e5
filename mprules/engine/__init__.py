"""Models and inference. The engine runs rules, and knows no node's mathematics.

Its folders are layers, lowest first: batch, model, topology, cells, messages, run, diagnose, api.
"""
