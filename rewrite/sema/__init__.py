"""Syntax tree to rule IR: modules, name resolution and static checks."""
