"""Finds the agents of a workspace by what they are for."""
