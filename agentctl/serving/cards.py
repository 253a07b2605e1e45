"""The A2A card of a served agent. Its prompt, model, tools and file are no part of it."""

from urllib.parse import quote

from a2a.types import (
    AgentCapabilities,
    AgentCard,
    AgentInterface,
    AgentSkill,
    HTTPAuthSecurityScheme,
    StringList,
)

from agentctl import __version__
from agentctl.models.remote.signing import SCHEME
from agentctl.serving.roster import Served

_TEXT = ["text/plain"]


def agent_url(base: str, name: str) -> str:
    return f"{base}/agents/{quote(name, safe=':')}"


def published_card(agent: Served, base: str, *, signed: bool) -> AgentCard:
    description = agent.spec.description or agent.name
    card = AgentCard(
        name=agent.name,
        description=description,
        version=__version__,
        supported_interfaces=[
            AgentInterface(
                url=agent_url(base, agent.name),
                protocol_binding="JSONRPC",
                protocol_version=version,
            )
            for version in ("1.0", "0.3")
        ],
        capabilities=AgentCapabilities(streaming=True),
        default_input_modes=_TEXT,
        default_output_modes=_TEXT,
        skills=[
            AgentSkill(id=agent.name, name=agent.name, description=description, tags=[agent.name])
        ],
    )
    if signed:
        card.security_schemes[SCHEME].http_auth_security_scheme.CopyFrom(
            HTTPAuthSecurityScheme(
                scheme=SCHEME, description="An HMAC-SHA256 signature in the X-Agentctl-* headers."
            )
        )
        card.security_requirements.add().schemes[SCHEME].CopyFrom(StringList())
    return card
