"""Runs programs, and compares their results. `--verify` and the tester share all of it."""
