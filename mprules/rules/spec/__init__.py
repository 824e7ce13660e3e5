"""What a declaration holds: nodes, rules, selectors, algorithms and services, as plain data."""
