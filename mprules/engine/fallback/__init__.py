"""Messages, joints and energies that no rule gives, integrated from a node's definition."""
