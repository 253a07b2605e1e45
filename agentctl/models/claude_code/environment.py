"""What `claude`, and the commands that it runs, get of the environment."""

import re
from collections.abc import Mapping

from agentctl.models.refs import PROVIDERS

_SECRET_NAME = re.compile(
    r"KEY(?!MAP|BOARD|RING)|TOKEN(?!IZER)|SECRET|PASSW|CREDENTIAL|CUSTOM_HEADERS", re.IGNORECASE
)
# A shorter value, such as `true`, turns up in output by chance.
_SHORTEST_SECRET = 12
_OTHERS_KEYS = {
    variable
    for name, provider in PROVIDERS.items()
    for variable in provider.key_variables
    if name != "anthropic"
}


def claude_environment(env: Mapping[str, str], max_tokens: int | None) -> dict[str, str]:
    """The user's own, so that it logs in as it does for them."""
    own = {name: value for name, value in env.items() if name not in _OTHERS_KEYS}
    # A step leaves neither processes nor notes for the next.
    own |= {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1", "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}
    if max_tokens is not None:
        own["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(max_tokens)
    return own


def shell_preamble(env: Mapping[str, str]) -> str:
    """Runs before each of the agent's commands."""
    return "".join(f"unset {name}\n" for name in _secret_names(env))


def without_secrets(text: str, env: Mapping[str, str]) -> str:
    for name in _secret_names(env):
        if len(env[name]) >= _SHORTEST_SECRET and not env[name].startswith("/"):
            text = text.replace(env[name], f"[hidden: {name}]")
    return text


def _secret_names(env: Mapping[str, str]) -> list[str]:
    return [name for name in env if name.isidentifier() and _SECRET_NAME.search(name)]
