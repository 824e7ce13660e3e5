"""Integrals and expectations over distributions, with no knowledge of rules.

`tables` holds values of named quantities, and `adapters` gives any distribution class one interface. `frames` fits
coordinates to a distribution, `point_sets` and `sobol` stand in for one, and `joints` reads one over several
quantities. `expectation` and `marginalise` are the two integrals. The second runs over one of the `spaces`: all
values, or under a constraint one of the `level_sets` or `preimages`.
"""
