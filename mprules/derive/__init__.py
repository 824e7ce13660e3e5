"""Writing a node's rules from its definition's values.

`fitting` recovers formulas as `polynomials`, which `constants` and `expectations` turn into code. `conjugate`,
`finite`, `linear` and `groups` each draft the rules of one kind of node, `drafts` picks among them, and `derivation`
verifies and prints. Where no formula is found, the printed rules call `readings`.
"""
