"""Other tools' agent files: how each is read as one of ours, and written from one."""
