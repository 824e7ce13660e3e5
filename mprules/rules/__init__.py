"""Nodes, rules and algorithms: how they are declared, found and called.

Each folder imports only those before it: `spec`, `resolve`, `declare`, `explain`, `call`, `definition`.
"""
