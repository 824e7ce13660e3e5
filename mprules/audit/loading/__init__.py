"""Importing the targets that a user names, and gathering what they declare."""
