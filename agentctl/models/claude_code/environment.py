"""What `claude`, and the commands that it runs, get of the environment."""

from collections.abc import Mapping

from agentctl.core.secret_variables import is_secret
from agentctl.models.refs import PROVIDERS

# Its commands run with the user's rights, and `git push` needs this.
_KEPT = "SSH_AUTH_SOCK"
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
    secret = (name for name, value in env.items() if is_secret(name, value) and name != _KEPT)
    return "".join(f"unset {name}\n" for name in secret if name.isidentifier())
