"""Stands before every route: no request gets past it unchecked, or larger than the limit."""

import asyncio
from collections.abc import Mapping

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentctl.core.limits import MB
from agentctl.models.remote.signing import SCHEME
from agentctl.serving.admission import Refusal, Verifier, refuse_web_pages
from agentctl.serving.answering import Log

BODY_BYTES = 4 * MB
BODY_SECONDS = 30


class Doorway:
    def __init__(self, app: ASGIApp, verifier: Verifier | None, log: Log) -> None:
        self._app = app
        self._verifier = verifier
        self._log = log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def again() -> Message:
            return pending.pop() if pending else await receive()

        request = Request(scope, receive)
        try:
            pending: list[Message] = [{"type": "http.request", "body": await self._admit(request)}]
            await self._app(scope, again, send)
        except ClientDisconnect:
            return
        except Refusal as refusal:
            caller = request.client.host if request.client else "a caller"
            self._log(f"refused {caller}, {request.method} {scope['path']}: {refusal.message}")
            await _response(refusal)(scope, receive, send)

    async def _admit(self, request: Request) -> bytes:
        method, headers, scope = request.method, request.headers, request.scope
        if self._verifier is None:
            refuse_web_pages(method, headers)
            return await _body(request)
        if method in ("GET", "HEAD") and scope["path"] == "/health":
            return b""
        _check_declared_size(headers)
        self._verifier.fields(headers)
        body, query = await _body(request), scope["query_string"]
        path = (scope["raw_path"] + (query and b"?" + query)).decode("latin-1")
        await asyncio.to_thread(self._verifier.verify, method, path, headers, body)
        return body


async def _body(request: Request) -> bytes:
    _check_declared_size(request.headers)
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body))
    except TimeoutError:
        raise Refusal(408, "too_slow", f"The body took over {BODY_SECONDS}s to arrive.") from None
    return bytes(body)


def _check_declared_size(headers: Mapping[str, str]) -> None:
    _check_size(int(headers.get("content-length", 0)))


def _check_size(size: int) -> None:
    if size > BODY_BYTES:
        raise Refusal(413, "too_large", f"The body is over the limit of {BODY_BYTES // MB} MB.")


def _response(refusal: Refusal) -> JSONResponse:
    headers = {"WWW-Authenticate": SCHEME} if refusal.status == 401 else {}
    error = {"reason": refusal.reason, "message": refusal.message}
    return JSONResponse({"error": error}, refusal.status, headers)
