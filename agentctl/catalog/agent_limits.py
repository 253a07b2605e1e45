"""The limits that an agent's file sets for it."""

from collections.abc import Mapping

import msgspec

from agentctl.core.errors import InvalidInput
from agentctl.core.settings import Limits
from agentctl.core.text import nearest

_NAMES = Limits.__struct_fields__


def read_limits(fields: Mapping[str, object]) -> Limits:
    """`limits`, and the turns as Claude Code and Gemini CLI spell them."""
    values = {"max_turns": fields.get("maxTurns") or fields.get("max_turns") or None}
    written = fields.get("limits")
    for key, value in written.items() if isinstance(written, dict) else ():
        # Other keys may be another tool's, but a slip must not leave a budget unset.
        if key in _NAMES or nearest(str(key), _NAMES, 1, 80):
            values[key] = value
    try:
        return msgspec.convert(values, Limits, strict=False)
    except msgspec.ValidationError as error:
        hint = "Write them like this: limits: {max_turns: 20, timeout: 5m, budget: 0.50}"
        raise InvalidInput(f"The agent's limits are not valid: {error}.", hint) from None
