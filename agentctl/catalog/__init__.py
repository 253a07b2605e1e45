"""The workspace, its settings, agent files, the registry and names."""
