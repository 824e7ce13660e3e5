"""Coverage for people to read. Only the page holds paths and line numbers, so the rest changes with the rules alone."""
