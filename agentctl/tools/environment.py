"""Keeps secrets in the environment away from the programs that an agent runs."""

from collections.abc import Mapping

from agentctl.core.secret_variables import is_secret, redacted

__all__ = ["is_secret", "redacted", "without_secrets"]


def without_secrets(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not is_secret(name, value)}
