"""Writing a node's rules from its definition's values.

`fitting` recovers formulas as `polynomials`, which `constants` and `expectations` turn into code. `conjugate`, `finite`
and `linear` each draft the rules of one kind of node, `drafts` picks among them, and `derivation` verifies and prints.
"""
