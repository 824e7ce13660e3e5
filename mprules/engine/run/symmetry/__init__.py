"""Breaking the symmetry of mixtures and factor models at the start, and noticing when it has not broken."""
