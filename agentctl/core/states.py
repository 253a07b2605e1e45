"""What an agent is doing, in the same words for `ps` and for the Python interface."""

from typing import Literal

State = Literal["idle", "busy", "waiting", "error"]
