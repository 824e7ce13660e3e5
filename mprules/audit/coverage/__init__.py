"""What a node's rules cover, and what they leave out."""
