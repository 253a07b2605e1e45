"""What `serve` says when it is ready, and while it runs."""

import json
import time

from agentctl.cli import output
from agentctl.serving.cards import agent_url
from agentctl.serving.granting import shown_tools
from agentctl.serving.roster import Roster
from agentctl.serving.site import Site

_OPEN = "No key: any program on this machine may call."


def announce(roster: Roster, site: Site, listening: str, as_json: bool) -> None:
    base = site.url or listening
    tools = {agent.name: shown_tools(agent.tools, roster.options.allow) for agent in roster.agents}
    if as_json:
        agents = [
            {
                "name": agent.name,
                "url": agent_url(base, agent.name),
                "model": agent.model.ref,
                "tools": tools[agent.name],
            }
            for agent in roster.agents
        ]
        ready = {"url": base, "listening": listening, "signed": bool(site.key), "agents": agents}
        # On one line, since whoever waits for it cannot read to the end of the output.
        output.result(json.dumps(ready))
        return
    lines = [f"Serving at {base}" + (f" (listening on {listening})" if site.url else "")]
    for agent in roster.agents:
        lines.append(f"  {agent_url(base, agent.name)}")
        lines.append(f"    {agent.model.ref}; tools: {', '.join(tools[agent.name]) or 'none'}")
    output.result("\n".join(lines))
    who = f"Requests must be signed with the key {site.key.id!r}." if site.key else _OPEN
    output.explain(f"{who} Ctrl-C stops it.")


def log(text: str) -> None:
    output.say(output.one_line(text), label=time.strftime("%H:%M:%S "), label_style="dim")
