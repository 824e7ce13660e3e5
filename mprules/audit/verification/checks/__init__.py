"""Calling a rule, and the checks that need no definition: behaviour, batches, and agreement with other rules."""
