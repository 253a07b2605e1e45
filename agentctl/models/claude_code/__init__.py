"""`--model claude-code`: each step is a run of the user's own `claude -p`."""
