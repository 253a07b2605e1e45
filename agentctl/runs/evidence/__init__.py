"""What the journal shows of agents and runs, and what to keep, promote or prune because of it."""
