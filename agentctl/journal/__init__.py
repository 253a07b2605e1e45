"""The SQLite record of runs, calls and removed agents."""
