"""Runs a saved result as a job: its ranks, its servers, and `--verify`."""
