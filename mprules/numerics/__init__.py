"""Integrals and expectations over distributions. Nothing here knows of nodes or rules."""
