"""Sub-agent calls, read from Claude Code's transcripts."""
