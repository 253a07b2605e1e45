"""Who gets in: with a key, whoever signs; without one, any program here that is no web page."""

import hmac
import re
import sqlite3
import time
from collections.abc import Callable, Mapping

from agentctl.core.addresses import is_loopback_url
from agentctl.models.remote import signing
from agentctl.serving.nonces import Nonces, NoncesFull

WINDOW_SECONDS = 300

_FORMS = {
    signing.KEY_ID_HEADER: re.compile(r"[!-~]+"),
    signing.TIME_HEADER: re.compile(r"[0-9]{1,12}"),
    signing.NONCE_HEADER: re.compile(r"[A-Za-z0-9_-]{16,128}"),
    signing.SIGNATURE_HEADER: re.compile(r"[0-9a-f]{64}"),
}
_JSON_TYPES = ("application/json", "application/a2a+json")


class Refusal(Exception):
    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.message = message


class Verifier:
    """Header names are in lower case. `prefix` is the start of a path that a proxy takes off."""

    def __init__(
        self,
        key: signing.Key,
        nonces: Nonces,
        prefix: str = "",
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._key = key
        self._nonces = nonces
        self._prefix = prefix
        self._clock = clock

    @staticmethod
    def fields(headers: Mapping[str, str]) -> list[str]:
        for name, form in _FORMS.items():
            if name.lower() not in headers:
                message = f"This server takes only signed requests; {name} is missing."
                raise Refusal(401, "unsigned", message)
            if not form.fullmatch(headers[name.lower()]):
                raise Refusal(401, "malformed", f"{name} does not have the form that it must.")
        return [headers[name.lower()] for name in _FORMS]

    def verify(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> None:
        key_id, timestamp, nonce, given = self.fields(headers)
        expected = (
            signing.signature(self._key, method, signed, body, timestamp, nonce)
            for signed in {path, self._prefix + path}
        )
        if not any(hmac.compare_digest(given, one) for one in expected) or key_id != self._key.id:
            message = "The signature does not match: another key or key id, or an altered request."
            raise Refusal(401, "bad_signature", message)
        now = self._clock()
        if abs(age := now - int(timestamp)) > WINDOW_SECONDS:
            raise Refusal(
                401,
                "stale",
                f"The request's time is {abs(age):.0f}s {'behind' if age > 0 else 'ahead of'} "
                f"the server's; the limit is {WINDOW_SECONDS}s. Check both clocks.",
            )
        self._claim(nonce, now, int(timestamp))

    def _claim(self, nonce: str, now: float, timestamp: int) -> None:
        try:
            # Kept past its window, since another request may read the clock later and prune first.
            is_new = self._nonces.claim(nonce, now=now, until=timestamp + WINDOW_SECONDS + 60)
        except NoncesFull:
            raise Refusal(429, "busy", "Too many requests of late. Try again later.") from None
        except sqlite3.Error as error:
            raise Refusal(503, "unavailable", f"Nonces cannot be recorded: {error}.") from None
        if not is_new:
            raise Refusal(401, "replayed", "This nonce has been used. Sign each request anew.")


def refuse_web_pages(method: str, headers: Mapping[str, str]) -> None:
    # A page whose name is made to point at 127.0.0.1 still sends that name.
    if not is_loopback_url(f"//{headers.get('host', '')}"):
        raise Refusal(403, "foreign_host", "Without a key, Host must be localhost or 127.0.0.1.")
    if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
        raise Refusal(403, "web_page", "Without a key, requests from web pages are refused.")
    content_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    if method == "POST" and content_type not in _JSON_TYPES:
        raise Refusal(415, "not_json", "Send Content-Type: application/json.")
