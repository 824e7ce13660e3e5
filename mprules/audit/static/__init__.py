"""Checks that run no rule: ties between rules or operations, and rules that nothing can reach."""
