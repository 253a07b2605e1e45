"""Which kinds of model can be used here, as far as that shows without the network."""

from collections.abc import Mapping

import msgspec

from agentctl.core.errors import InvalidInput
from agentctl.core.settings import Settings
from agentctl.models.choice import choose_model
from agentctl.models.claude_code.program import find_claude
from agentctl.models.embedded.weights import weights_path
from agentctl.models.refs import CLAUDE_CODE, PROVIDERS, TIERS, demo_name


class Source(msgspec.Struct, frozen=True):
    name: str
    usable: bool | None
    """None when only a call can tell."""
    detail: str


class Pick(msgspec.Struct, frozen=True):
    model: str | None
    """None when there is none that can be used; `reason` then says why."""
    reason: str
    notes: tuple[str, ...] = ()


class Survey(msgspec.Struct, frozen=True):
    default: Pick
    sources: list[Source]
    tiers: dict[str, Pick]
    """With the aliases of the settings."""


def survey(settings: Settings, env: Mapping[str, str]) -> Survey:
    return Survey(
        pick(None, settings, env),
        [*(_provider(name, env) for name in PROVIDERS), _claude_code(env), _embedded()],
        {name: pick(name, settings, env) for name in (*TIERS, *settings.aliases)},
    )


def pick(requested: str | None, settings: Settings, env: Mapping[str, str]) -> Pick:
    try:
        choice = choose_model(forced=None, requested=requested, settings=settings, env=env)
    except InvalidInput as error:
        return Pick(None, " ".join(str(error).splitlines()))
    return Pick(choice.ref, choice.reason, choice.notes)


def _provider(name: str, env: Mapping[str, str]) -> Source:
    provider = PROVIDERS[name]
    try:
        is_redirected = provider.is_redirected(env)
    except InvalidInput as error:
        return Source(name, False, error.message)
    # The address itself may hold a password.
    where = f"; the server is in {provider.url_variable}" if is_redirected else ""
    if variable := provider.key_variable(env):
        return Source(name, True, f"{variable} is set{where}")
    if name == "ollama" or (name == "openai" and is_redirected):
        return Source(name, None, f"if its server runs{where}")
    return Source(name, False, f"set {provider.key_variables[0]}")


def _claude_code(env: Mapping[str, str]) -> Source:
    if program := find_claude(env):
        return Source(CLAUDE_CODE, None, f"if {program} is logged in")
    return Source(CLAUDE_CODE, False, "`claude` is not on the PATH")


def _embedded() -> Source:
    state = "on disk" if weights_path("local").is_file() else "downloaded at its first use"
    return Source("local", True, f"{demo_name('local')}, a demo model, is {state}")
