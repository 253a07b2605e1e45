"""Create AI agents as markdown, run them in workflows, and keep the ones that earn it."""

__version__ = "0.1.0"
