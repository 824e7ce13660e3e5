"""Making inputs for a rule: domains and shapes, then families, then numbers."""
