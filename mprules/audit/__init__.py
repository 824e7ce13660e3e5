"""Audits of declared rules. Everything here returns data and prints nothing."""
