"""What a call to a remote agent needs: its registration as it is now, and its key."""

from importlib.util import find_spec

from agentctl.catalog import keyring
from agentctl.core.agent import AgentSpec, Remote
from agentctl.core.errors import InvalidInput, how_to_install
from agentctl.models.choice import ModelChoice
from agentctl.models.remote.signing import Key
from agentctl.models.remote.target import REF_PREFIX, Target
from agentctl.runs.project import Project

INSTALL_EXTRA = how_to_install("a2a")


def remote_choice(project: Project, agent: AgentSpec) -> ModelChoice:
    """Not the address in a stored Plan: the agent may have been registered anew since."""
    if find_spec("a2a") is None:
        message = f"{agent.name} is a remote agent, and calling one needs the `a2a` extra."
        raise InvalidInput(message, INSTALL_EXTRA)
    catalog = project.catalog()
    live = catalog.named(agent.name, "remote")
    current = live[0] if live else catalog.registrations.lapsed(agent.name)
    remote = (current or agent).remote
    assert remote is not None
    target = Target(agent.name, remote, key_of(remote), is_registered=current is not None)
    reason = f"the remote agent {agent.name}"
    return ModelChoice(REF_PREFIX + remote.url, reason, offers_tools=False, target=target)


def key_of(remote: Remote) -> Key | None:
    """Without a secret for its address the request goes unsigned, and the server decides."""
    secret = keyring.secret_for(remote.key_handle, remote.url)
    return Key(remote.key_id, secret) if remote.key_id and secret else None
