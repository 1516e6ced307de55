"""Checks that the parts of a split program fit together."""
