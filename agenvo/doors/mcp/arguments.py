"""Tool arguments as models really send them: understood, or refused with the right shape."""

from __future__ import annotations

from typing import Any

from ...errors import InputError, shown
from ...inbox.addressing import BLANKS

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WANTED = {
    "string": "text",
    "boolean": "true or false",
    "number": "a number",
    "integer": "a whole number",
    "array": 'a list, such as ["reviewer"]',
}
_LITERAL = ("body", "grep", "text")  # in these, "null" is a word


def understand(schema: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments in their declared types. Blank ones are left out."""
    understood = {}
    for field, value in given.items():
        if value is None:
            continue
        if field not in schema:
            raise InputError(f"unknown argument {field[:40]!r}; use {', '.join(schema) or 'none'}")
        kind = schema[field]["type"]
        plain = isinstance(value, str) and field not in _LITERAL and kind != "array"
        if plain and value.strip().lower() in BLANKS:
            continue
        try:
            value = _convert(kind, value)
        except (ValueError, KeyError, TypeError, OverflowError):
            raise InputError(f"{field} must be {_WANTED[kind]}, got {shown(value)}") from None
        if value:
            understood[field] = value
    return understood


def _convert(kind: str, value: Any) -> object:
    if kind == "boolean":
        return _TRUTHS[str(value).strip().lower()]
    if kind == "array":
        items = value if isinstance(value, list) else [value]
        return [_convert("string", item) for item in items if item is not None]
    if kind == "string" and isinstance(value, str):
        return value
    if kind == "string" and type(value) is int and value >= 100_000:
        return str(value)  # an id's last digits, which may all be decimal
    if kind in ("number", "integer") and value is not True:
        number = float(value)
        if kind == "number" or number.is_integer():
            return number if kind == "number" else int(number)
    raise TypeError
