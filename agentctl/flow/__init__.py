"""Flow text to syntax tree to Plan, and the interpreter. Pure."""
