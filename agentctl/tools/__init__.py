"""What agents and Bash steps can do to the machine."""
