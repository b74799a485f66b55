"""What a request asks for: its JSON, its parameters, and whose token it has."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

from ...errors import AgenvoError, InputError, Outage, Refused
from ...message import MAX_BYTES, load
from ...room import Room
from ...tokens import Grant, Rejected
from .exchange import Exchange, Refusal

JSON, LINES = "application/json", "application/x-ndjson; charset=utf-8"
Parameters = dict[str, tuple[str, Callable[[str], Any]]]  # each one's keyword, and its reader
_LONGEST_KEY = 255


class Forbidden(AgenvoError):
    """The token is good, but not for this."""


def refusal_for(error: AgenvoError | Rejected) -> Refusal:
    if isinstance(error, Rejected):
        return Refusal(401, str(error), {"WWW-Authenticate": "Bearer"})
    statuses = {InputError: 400, Forbidden: 403, Refused: 409, Outage: 503}
    status = next((each for kind, each in statuses.items() if isinstance(error, kind)), 500)
    return Refusal(status, str(error))


def told_to(grant: Grant, room: Room, text: str) -> str:
    """A token for one name learns the room's own name, but not where the host keeps it."""
    return text if grant.speaker is None else text.replace(room.name, os.path.basename(room.name))


def flag(text: str) -> bool:
    return ("", "1", "true", "0", "false").index(text.lower()) < 3


class Request:
    """One whose token has been accepted."""

    def __init__(self, exchange: Exchange, grant: Grant) -> None:
        self.exchange, self.grant = exchange, grant

    def fields(self, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> dict[str, Any]:
        """Return the JSON object. A field that is null counts as empty, or as not given."""
        try:
            fields = load(self.exchange.read_body(MAX_BYTES))
        except ValueError as error:
            raise InputError(f"the body is not valid JSON: {error}") from None
        return checked(fields, required, optional)

    def speech(self, required: tuple[str, ...], optional: tuple[str, ...]) -> dict[str, Any]:
        """`fields`, with a speaker that the token allows, which is by default its own."""
        own = self.grant.speaker
        if self.grant.read_only:
            raise Forbidden(self.grant.objection(own))
        given = self.fields(required, ("speaker", *optional))
        if given.setdefault("speaker", own) is None:
            raise InputError("send a JSON object with speaker")
        if objection := self.grant.objection(given["speaker"]):
            raise Forbidden(objection)
        return given

    def key(self) -> str:
        """Return what is the same for each try of one request, or ''."""
        key = self.exchange.headers.get("idempotency-key", "")
        if len(key) > _LONGEST_KEY or not (key.isascii() and key.isprintable()):
            raise InputError(f"Idempotency-Key can be at most {_LONGEST_KEY} characters of ASCII")
        return key

    def parameters(self, known: Parameters) -> dict[str, Any]:
        try:
            # curl sends what is typed, so the address may hold UTF-8 that is not percent-encoded.
            text = self.exchange.path.partition("?")[2].encode("latin-1").decode()
            pairs = parse_qsl(text, keep_blank_values=True, errors="strict")
        except ValueError:
            raise InputError("the query is not valid UTF-8; percent-encode it") from None
        filters: dict[str, Any] = {}
        for name, value in pairs:
            if name not in known:
                raise InputError(f"unknown parameter {name[:40]!r}; use {', '.join(known)}")
            keyword, convert = known[name]
            if name in ("from", "to"):
                filters.setdefault(keyword, []).append(value)
            elif keyword in filters:
                raise InputError(f"{name} is given twice")
            else:
                try:
                    filters[keyword] = convert(value)
                except ValueError:
                    kind = "true or false" if convert is flag else "a number"
                    raise InputError(f"{name} needs {kind}, got {value[:40]!r}") from None
        return filters


def checked(fields: object, required: tuple[str, ...], optional: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(fields, dict) or not fields.keys() >= set(required):
        raise InputError(f"send a JSON object with {' and '.join(required) or 'the fields'}")
    for name in fields.keys() - {*required, *optional}:
        raise InputError(f"unknown field {name[:40]!r}; use {', '.join(required + optional)}")
    given = {name: value for name, value in fields.items() if value is not None}
    return {**dict.fromkeys(required, ""), **given}
