"""Functions for the shipped rules. `use name` in a rule file brings in `name.FUNCTIONS`."""
