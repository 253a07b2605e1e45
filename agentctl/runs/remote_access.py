"""What a call to a remote agent needs: its registration as it is now, and its key."""

from agentctl.catalog import keyring
from agentctl.core.agent import Remote
from agentctl.models.remote.signing import Key


def key_of(remote: Remote) -> Key | None:
    """Without a secret for its address the request goes unsigned, and the server decides."""
    secret = keyring.secret_for(remote.key_handle, remote.url)
    return Key(remote.key_id, secret) if remote.key_id and secret else None
