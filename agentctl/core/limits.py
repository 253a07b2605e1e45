"""Stated limits. Input past one is refused, or cut with a mark, and the limit is named."""

MB = 1_000_000

FLOW_BYTES = 5 * MB
AGENT_FILE_BYTES = 5 * MB
COMMAND_OUTPUT_BYTES = 10 * MB
NESTING_LEVELS = 100
STEPS_PER_RUN = 100_000
