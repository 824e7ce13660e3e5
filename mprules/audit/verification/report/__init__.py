"""The words of a finding: its values, its hint, and the line of Python that reproduces it."""
