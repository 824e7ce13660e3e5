"""The methods of a family, and the operations on two of its members, held to its `logpdf`."""
