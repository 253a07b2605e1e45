"""Chooses the model for a step and records why. Loads no model library."""

import re
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import msgspec

from agentctl.core.errors import InvalidInput, install_hint
from agentctl.core.settings import Settings
from agentctl.core.typos import did_you_mean
from agentctl.models import refs
from agentctl.models.claude_code.executable import CLAUDE_NOT_FOUND, INSTALL_HINT, find_claude
from agentctl.models.refs import CLAUDE_CODE, DEFAULT_TIER, PROVIDERS, TIERS, is_claude_code
from agentctl.models.remote.target import RemoteTarget

_SYNTAX_HINT = (
    f"Name a tier ({', '.join(TIERS)}), PROVIDER:NAME with one of {', '.join(PROVIDERS)}, "
    f"local or {CLAUDE_CODE}."
)

NO_KEY = "no provider key is set"

# Other tools' agent files name a model without its provider: `claude-opus-4-8`, `GPT-4.1`.
_FAMILIES = {
    "anthropic": re.compile(r"claude-"),
    "openai": re.compile(r"gpt-|o\d(-|$)"),
    "google": re.compile(r"gemini-"),
}
# A cloud's own ids, which Claude Code's agent files hold: `us.anthropic.claude-x-v1:0`.
_CLOUD_IDS = {
    "bedrock": re.compile(
        r"arn:aws[\w-]*:bedrock:"
        r"|([a-z-]+\.)?(anthropic|amazon|meta|mistral|cohere|deepseek|openai|qwen)\.[a-z]"
    ),
    "vertex": re.compile(r"claude-[\w-]+@\w+$"),
}
_CLAUDE_CODE_MODEL = re.compile(r"\w[\w.:/@\[\]-]*", re.ASCII)


class ModelChoice(msgspec.Struct, frozen=True):
    ref: str
    reason: str
    notes: tuple[str, ...] = ()
    """Warnings that a run using this model shows once."""
    offers_tools: bool = True
    delegates: bool = False
    """The back end runs tools of its own, and never calls the toolbox."""
    target: RemoteTarget | None = None
    """The remote agent that is called instead of a model."""

    @property
    def embedded(self) -> bool:
        return refs.is_embedded(self.ref)

    @property
    def with_reason(self) -> str:
        """The model and why it was chosen, unless the reason would only repeat its name."""
        return self.ref if self.reason == f"model: {self.ref}" else f"{self.ref} ({self.reason})"


def choose_model(
    *,
    forced: str | None,
    requested: str | None,
    settings: Settings,
    env: Mapping[str, str],
    check_access: bool = True,
) -> ModelChoice:
    """Choose a usable model. `forced` is `--model`; `requested` is the step's or the agent's.

    Without `check_access`, a provider's key, address and extra may be missing.
    """
    selector = _ModelSelector(settings, env)
    if forced is not None:
        choice = selector.resolve(forced, "--model", portable=False)
        if choice.ref == CLAUDE_CODE and requested:
            choice = selector.for_claude_code(choice, requested)
    elif requested:
        choice = selector.resolve(requested, f"model: {requested}", portable=True)
    else:
        choice = selector.default()
    if is_claude_code(choice.ref):
        return _check_claude_code(choice, env)
    if choice.embedded:
        is_last_resort = choice.reason == NO_KEY and find_claude(env) is not None
        return _resolve_embedded(choice, mention_claude_code=is_last_resort)
    provider, _, name = choice.ref.partition(":")
    if provider == "openrouter" and "/" not in name:
        raise InvalidInput(
            f"'{choice.ref}' does not name the model's maker, which OpenRouter needs.",
            f"Use a name like openrouter:{PROVIDERS[provider].tiers[DEFAULT_TIER]}.",
        )
    PROVIDERS[provider].url(env)  # refuses a malformed address
    return _check_provider(choice, env) if check_access else choice


class _ModelSelector(msgspec.Struct, frozen=True):
    settings: Settings
    env: Mapping[str, str]

    def default(self) -> ModelChoice:
        if configured := self.settings.model:
            # The default may itself be a tier, which the provider keys then resolve.
            settings = msgspec.structs.replace(self.settings, model=None)
            selector = _ModelSelector(settings, self.env)
            return selector.resolve(configured, "the default in settings", portable=False)
        for variable, name in refs.DEFAULT_BY_KEY.items():
            if self.env.get(variable, "").strip():
                ref = f"{name}:{PROVIDERS[name].tiers[DEFAULT_TIER]}"
                return ModelChoice(ref, f"{variable} is set")
        if key := PROVIDERS["azure"].key_variable(self.env):
            note = f"{key} is set but not used: name a deployment with --model azure:NAME."
            return ModelChoice("local", NO_KEY, (note,))
        if PROVIDERS["openai"].has_custom_url(self.env):
            note = "OPENAI_BASE_URL is set but not used: name its model with --model openai:NAME."
            return ModelChoice("local", NO_KEY, (note,))
        return ModelChoice("local", NO_KEY)

    def resolve(self, name: str, reason: str, *, portable: bool) -> ModelChoice:
        """Resolve an alias, tier or model name.

        A `portable` name comes from a shared file, whose author could not know the user's
        provider, so another model may be substituted for it.
        """
        original, suffix = refs.split_context_suffix(name.strip())
        name, alias_suffix = refs.split_context_suffix(self._expand_aliases(original))
        choice = self._resolve_name(name, reason, portable=portable, is_alias=name != original)
        return _with_long_context(choice) if suffix or alias_suffix else choice

    def _resolve_name(
        self, name: str, reason: str, *, portable: bool, is_alias: bool
    ) -> ModelChoice:
        if name.lower() == "inherit":
            return self.default()
        if name.lower() in TIERS:
            return self._resolve_tier(name.lower(), reason)
        provider, model = self._parse_name(name)
        ref = f"{provider}:{model}" if model else provider
        if portable and provider == CLAUDE_CODE and not is_claude_code(self.default().ref):
            raise InvalidInput(
                f"An agent or a step cannot choose {CLAUDE_CODE}, which acts under your login.",
                f"Name a tier there, and run with --model {CLAUDE_CODE}.",
            )
        # `provider:name` and an alias's target are explicit choices, and are never substituted.
        is_exact = is_alias or name.partition(":")[0].lower() == provider
        if is_exact or not portable:
            return ModelChoice(ref, reason)
        if _is_claude(provider, model) and is_claude_code((default := self.default()).ref):
            return ModelChoice(f"{CLAUDE_CODE}:{model}", f"{reason}; {default.reason}")
        if provider in PROVIDERS and _has_access(provider, self.env):
            return ModelChoice(ref, reason)
        if provider in _CLOUD_IDS and self.default().ref.startswith(f"{provider}:"):
            return ModelChoice(ref, reason)
        return self._substitute(name, provider, reason)

    def for_claude_code(self, choice: ModelChoice, requested: str) -> ModelChoice:
        """Claude Code with the model that a step asks for, if that is one of Claude's."""
        name, suffix = refs.split_context_suffix(requested.strip())
        if name.lower() not in TIERS:
            name, suffix = refs.split_context_suffix(self._expand_aliases(name) + suffix)
        if name.lower() == "inherit":
            return choice
        provider = model = ""
        if name.lower() in TIERS:
            provider, model = CLAUDE_CODE, name.lower()
        else:
            with suppress(InvalidInput):  # `--model` overrides even an invalid name
                provider, model = self._parse_name(name)
        if provider != CLAUDE_CODE and not _is_claude(provider, model):
            note = f"{requested} is not a Claude model, so Claude Code's default is used."
            return ModelChoice(choice.ref, choice.reason, (note,))
        if not model:
            return choice
        return ModelChoice(f"{CLAUDE_CODE}:{model}{suffix}", f"{choice.reason}; model: {requested}")

    def _expand_aliases(self, name: str) -> str:
        chain: list[str] = []
        while name in self.settings.aliases:
            if name in chain:
                raise InvalidInput(
                    f"The model aliases form a loop: {' -> '.join([*chain, name])}.",
                    "In agentctl.toml, point one of them at a model such as openai:NAME.",
                )
            chain.append(name)
            name = self.settings.aliases[name]
        return name

    def _resolve_tier(self, tier: str, reason: str) -> ModelChoice:
        default = self.default()
        provider = default.ref.partition(":")[0]
        if provider == CLAUDE_CODE:
            return ModelChoice(f"{CLAUDE_CODE}:{tier}", f"{reason}; {default.reason}")
        if self._serves_other_models(provider):
            return default
        ref = f"{provider}:{PROVIDERS[provider].tiers[tier]}"
        return ModelChoice(ref, f"{reason}; {default.reason}", default.notes)

    def _serves_other_models(self, provider: str) -> bool:
        """Whether the server in use has other models than the provider's tier table lists."""
        if provider == "openai":
            return PROVIDERS[provider].has_custom_url(self.env)
        return provider not in PROVIDERS or not PROVIDERS[provider].tiers

    def _substitute(self, name: str, provider: str, reason: str) -> ModelChoice:
        tier = next((tier for tier in TIERS if tier in name.lower()), None)
        choice = self.resolve(tier, reason, portable=True) if tier else self.default()
        how = f"its tier, {tier}," if tier else "the default,"
        note = (
            f"{name} needs {PROVIDERS[provider].key_variables[0]}, which is not set, "
            f"so {how} is used instead: {choice.ref}."
        )
        return msgspec.structs.replace(choice, notes=(*choice.notes, note))

    def _parse_name(self, name: str) -> tuple[str, str]:
        for cloud, pattern in _CLOUD_IDS.items():
            if pattern.match(name):
                return cloud, name
        head, *rest = re.split("[:/]", name, maxsplit=1)
        provider, model = head.lower(), "".join(rest).strip()
        if provider in ("local", CLAUDE_CODE) or (provider in PROVIDERS and model):
            return provider, model
        if provider in PROVIDERS:
            raise InvalidInput(f"'{name}' names a provider but no model.", f"Use {provider}:NAME.")
        if rest:
            raise InvalidInput(
                f"Unknown model provider '{head}' in '{name}'.",
                did_you_mean(head, [*PROVIDERS, "local", CLAUDE_CODE])
                or f"{_SYNTAX_HINT} Any OpenAI-compatible server works through OPENAI_BASE_URL.",
            )
        # Copilot writes display names: `Claude Sonnet 4.5`, `GPT-4.1 (copilot)`.
        model = re.sub(r"\s*\(.*\)$", "", name).lower().replace(" ", "-")
        for provider, family in _FAMILIES.items():
            if family.match(model):
                return provider, model.replace(".", "-") if provider == "anthropic" else model
        known = [*TIERS, "inherit", "local", CLAUDE_CODE, *self.settings.aliases]
        raise InvalidInput(f"Unknown model '{name}'.", did_you_mean(name, known) or _SYNTAX_HINT)


def _is_claude(provider: str, model: str) -> bool:
    """Whether Claude Code could run the model. An ARN does not say which model it stands for."""
    is_claude_id = "claude" in model or model.startswith("arn:")
    return provider == "anthropic" or (provider in _CLOUD_IDS and is_claude_id)


def _with_long_context(choice: ModelChoice) -> ModelChoice:
    """Only Claude Code needs `[1m]`: over an API, a model has its whole context anyway."""
    if choice.ref.startswith(f"{CLAUDE_CODE}:"):
        ref = refs.split_context_suffix(choice.ref)[0]
        return msgspec.structs.replace(choice, ref=f"{ref}[1m]")
    if ":" in choice.ref and "claude" in choice.ref:
        return choice
    note = f"[1m] does not change the context of {choice.ref}."
    return msgspec.structs.replace(choice, notes=(*choice.notes, note))


def missing_setup(name: str, env: Mapping[str, str]) -> tuple[str, str] | None:
    """What a provider lacks besides its key, and how to supply that."""
    provider = PROVIDERS[name]
    if provider.extra and find_spec(provider.extra[1]) is None:
        extra = provider.extra[0]
        return f"the `{extra}` extra", install_hint(extra)
    if provider.needs_url and not provider.given_url(env):
        return provider.url_variable, f"Set it to an address like {provider.default_url}."
    return None


def _has_access(name: str, env: Mapping[str, str]) -> bool:
    provider = PROVIDERS[name]
    needs_no_key = name == "ollama" or (name == "openai" and provider.has_custom_url(env))
    has_login = any(env.get(variable) for variable in provider.login_variables)
    return needs_no_key or has_login or provider.key(env) is not None


def _check_provider(choice: ModelChoice, env: Mapping[str, str]) -> ModelChoice:
    name = choice.ref.partition(":")[0]
    provider = PROVIDERS[name]
    # A cloud's login may be in a file or come with the machine, which only a call shows.
    if not (_has_access(name, env) or provider.login_variables):
        variable = provider.key_variables[0]
        raise InvalidInput(
            f"{choice.with_reason} needs {variable}, which is not set.",
            f"Set {variable}, or use --model local, which needs no key.",
        )
    if missing := missing_setup(name, env):
        raise InvalidInput(f"{choice.with_reason} needs {missing[0]}.", missing[1])
    key = provider.key(env) or ""
    if not (key.isascii() and key.isprintable()):
        raise InvalidInput(
            f"{provider.key_variable(env)} holds a character that no key has.",
            "Copy the key again, without quotes or line breaks.",
        )
    return choice


def _check_claude_code(choice: ModelChoice, env: Mapping[str, str]) -> ModelChoice:
    model = choice.ref.partition(":")[2]
    if model and not _CLAUDE_CODE_MODEL.fullmatch(model):
        raise InvalidInput(
            f"{model!r} is not the name of a Claude model.",
            f"Name a tier, as in {CLAUDE_CODE}:sonnet, or a model's id.",
        )
    if find_claude(env) is None:
        raise InvalidInput(CLAUDE_NOT_FOUND, INSTALL_HINT)
    return msgspec.structs.replace(choice, delegates=True)


def _resolve_embedded(choice: ModelChoice, *, mention_claude_code: bool) -> ModelChoice:
    source = refs.embedded_source(choice.ref)
    # Absolute, so that a stored run finds the file from any folder.
    ref = f"local:{source}" if isinstance(source, Path) else choice.ref
    demo = refs.demo_model_name(ref)
    if demo is None:
        return msgspec.structs.replace(choice, ref=ref)
    note = (
        f"{demo} is a small demo model: it makes mistakes and is offered no tools. For real work "
        "set ANTHROPIC_API_KEY, OPENAI_API_KEY or GOOGLE_API_KEY, "
        "or use --model ollama:NAME or local:FILE.gguf."
    )
    if mention_claude_code:
        note += f" Claude Code is installed here: --model {CLAUDE_CODE} uses it, with no key."
    return ModelChoice(ref, choice.reason, (*choice.notes, note), offers_tools=False)
