"""Checks of an author's mathematics other than rules: families, their operations, definitions and initial messages."""
