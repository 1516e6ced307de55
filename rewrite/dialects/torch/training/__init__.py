"""Captures a training step, and runs the ranks that the rules make of it."""
