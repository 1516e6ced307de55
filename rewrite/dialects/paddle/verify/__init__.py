"""`--verify`: runs a result as a job on this machine, and compares it with its input."""
