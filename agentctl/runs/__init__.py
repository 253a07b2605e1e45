"""A run from start to cleanup, and every change to the workspace's agents."""
