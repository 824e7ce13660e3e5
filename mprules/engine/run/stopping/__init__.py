"""When a run has settled, and what to do when it crawls."""
