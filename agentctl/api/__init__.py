"""The Python interface. Its names are imported from `agentctl` itself."""
