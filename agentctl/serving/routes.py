"""The routes of `serve`. They see only requests that the doorway has let in."""

import asyncio
from typing import Any

from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH as CARD_PATH
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from agentctl.core.cards import card_of
from agentctl.serving.admission import Refusal
from agentctl.serving.answering import Answerer, Log
from agentctl.serving.cards import published_card
from agentctl.serving.registrations import accept
from agentctl.serving.roster import Roster, Served
from agentctl.serving.site import Site
from agentctl.serving.tasks import Board, BoundedStore, Executor, TextOnly

# For a stream to say how its task ended, when the server stops.
STREAM_GRACE_SECONDS = 3


class Routes:
    def __init__(self, roster: Roster, site: Site, answerer: Answerer, log: Log) -> None:
        self.board = Board()
        self._project = roster.project
        self._site = site
        self._log = log
        self._agents = {agent.name: agent for agent in roster.agents}
        self._handlers = {
            agent.name: DefaultRequestHandler(
                Executor(agent, answerer, self.board, log),
                BoundedStore(self.board),
                published_card(agent, site.url or "http://localhost", signed=bool(site.key)),
                request_context_builder=TextOnly(),
            )
            for agent in roster.agents
        }
        self._dispatchers = {
            name: JsonRpcDispatcher(
                handler, enable_v0_3_compat=True, shutdown_grace_period=STREAM_GRACE_SECONDS
            )
            for name, handler in self._handlers.items()
        }
        routes = [
            Route("/health", self._health),
            Route("/agents", self._cards),
            Route(CARD_PATH, self._card),
            Route("/agents/{name}" + CARD_PATH, self._card),
            Route("/agents/{name}/health", self._health),
            Route("/agents/{name}", self._call, methods=["POST"]),
            Route("/register", self._register, methods=["POST"]),
        ]
        # A redirect would send a signature to a path that it was not made for.
        self.app = Router(routes, redirect_slashes=False, default=_no_route)

    async def aclose(self) -> None:
        for handler in self._handlers.values():
            await handler.aclose()

    async def _health(self, request: Request) -> Response:
        self._agent(request)  # Refuses a name that is not served.
        return JSONResponse({"status": "healthy"})

    async def _cards(self, request: Request) -> Response:
        return JSONResponse([self._card_of(agent, request) for agent in self._agents.values()])

    async def _card(self, request: Request) -> Response:
        return JSONResponse(self._card_of(self._agent(request), request))

    async def _call(self, request: Request) -> Response:
        return await self._dispatchers[self._agent(request).name].handle_requests(request)

    async def _register(self, request: Request) -> Response:
        if not (self._site.key and self._site.accepts_registrations):
            message = "This server takes no registrations: that needs a key and a flag, "
            raise Refusal(403, "no_registrations", message + "--accept-registrations.")
        agent = await asyncio.to_thread(accept, self._project, await request.body())
        self._log(f"registered {agent.name}")
        return JSONResponse(
            {"success": True, "agent_id": card_of(agent).id, "agent_name": agent.name}
        )

    def _agent(self, request: Request) -> Served:
        name = request.path_params.get("name") or next(iter(self._agents))
        if name not in self._agents:
            raise Refusal(404, "no_agent", f"No agent {name!r} is served here; see GET /agents.")
        return self._agents[name]

    def _card_of(self, agent: Served, request: Request) -> dict[str, Any]:
        # The address that the caller used is one that works for them, through a tunnel too.
        base = self._site.url or str(request.base_url).rstrip("/")
        return agent_card_to_dict(published_card(agent, base, signed=bool(self._site.key)))


async def _no_route(_scope: Scope, _receive: Receive, _send: Send) -> None:
    raise Refusal(404, "no_route", "There is nothing at this path; see GET /agents.")
