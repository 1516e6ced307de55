"""Expressions of the rule IR as closures, the built-ins, and the work budget."""
