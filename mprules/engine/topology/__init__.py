"""A model's factor graph for one run: what is known, what drops out, and each node's clusters. No messages."""
