"""Computing with a node's definition: its values, and the integrals that define messages, joints and energies."""
