"""Tokens for one name, derived from the server's own, so that nothing has to be stored.

One reads `agenvo1.ISSUER.CLAIMS.PROOF`. The claims are JSON, and the proof is an HMAC of all before
it. The issuer is sixteen bits that tell one server's tokens from another's.
"""

from __future__ import annotations

import hmac
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple

from .errors import InputError, shown
from .message import check_text, compact, load, timestamp

SHORTEST_SECRET = 32
_FEWEST_CHARACTERS = 8  # different ones
_LONGEST_NAME = 1000
_PREFIX = "agenvo1."
_MAKE_ONE = "python3 -c 'import secrets; print(secrets.token_urlsafe())'"


class Rejected(Exception):
    """The token is no good here. The text says why."""


class Grant(NamedTuple):
    """What a token allows. The server's own has no speaker, and allows everything."""

    speaker: str | None = None
    expires: int | None = None
    read_only: bool = False

    def check_time(self) -> None:
        if self.expires is not None and time.time() >= self.expires:
            raise Rejected(f"the token expired at {timestamp(self.expires)[:19]}Z")

    def objection(self, speaker: object) -> str:
        """Return why it can't speak under this name, or ''."""
        if self.read_only:
            return "this token is read-only; ask for one that can speak"
        if self.speaker is not None and speaker != self.speaker:
            return f"this token speaks only as {shown(self.speaker)}, not as {shown(speaker)}"
        return ""


def derive(secret: str, grant: Grant) -> str:
    if problem := unfit(secret):
        raise InputError(problem)
    if len(check_text(grant.speaker, "the name")) > _LONGEST_NAME:
        raise InputError(f"a token's name can be at most {_LONGEST_NAME} characters")
    signed = f"{_PREFIX}{issuer(secret)}.{_encode(compact(grant))}"
    return f"{signed}.{_proof(secret, signed)}"


def unfit(secret: str) -> str:
    """Return why no token may be derived from this one, or ''."""
    if not secret:
        return "AGENVO_TOKEN is not set; set it to the server's token"
    if secret.startswith(_PREFIX):
        return "AGENVO_TOKEN is a token for one name, which can't make others; use the server's"
    # The holder of a derived token can try guesses without asking the server.
    if len(secret) < SHORTEST_SECRET or len(set(secret)) < _FEWEST_CHARACTERS:
        return (
            f"AGENVO_TOKEN could be guessed from a derived token; give the server one of "
            f"{SHORTEST_SECRET} or more random characters, as from: {_MAKE_ONE}"
        )
    return ""


def verify(secret: str, token: str) -> Grant:
    """Return what a token allows on the server whose own is `secret`, or raise Rejected."""
    if not _same(token, secret):
        signed, _, proof = token.rpartition(".")
        if unfit(secret) or not token.startswith(_PREFIX):
            raise Rejected("the token is wrong")
        if not _same(proof, _proof(secret, signed)):
            raise Rejected("the token is wrong, or was revoked by a change of the server's")
    grant = claimed(token)
    grant.check_time()
    return grant


def claimed(token: str) -> Grant:
    """Return what a token says that it allows, unproved."""
    try:
        if token.startswith(_PREFIX):
            return Grant(*load(urlsafe_b64decode(token.split(".")[2] + "==")))
    except (ValueError, IndexError, TypeError):
        pass
    return Grant()


def issuer(token: str) -> str:
    """Return what a server's token, and all that are derived from it, have in common."""
    if token.startswith(_PREFIX):
        return token.split(".")[1]
    return token and hmac.digest(_bytes(token), b"issuer", "sha256")[:2].hex()


def _proof(secret: str, signed: str) -> str:
    return _encode(hmac.digest(_bytes(secret), _bytes(signed), "sha256"))


def _same(one: str, other: str) -> bool:
    return hmac.compare_digest(_bytes(one), _bytes(other))


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _encode(data: bytes) -> str:
    return urlsafe_b64encode(data).rstrip(b"=").decode()
