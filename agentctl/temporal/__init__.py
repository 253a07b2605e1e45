"""The second Host: the interpreter in a Temporal workflow, and each step an activity."""
