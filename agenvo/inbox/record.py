"""Typed records that are kept as JSON. Importing dataclasses would double a hook's time."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar, TypeVar

    R = TypeVar("R", bound="Record")


class Record:
    """Its fields are class attributes with defaults, and the lists that `LISTS` names."""

    LISTS: ClassVar[dict[str, Any]] = {}  # the type of each list's items

    def __init__(self, **fields: Any) -> None:
        for name in self.LISTS:
            setattr(self, name, [])
        vars(self).update(fields)

    def dump(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults."""
        return {
            name: [_dump(item) for item in value] if name in self.LISTS else value
            for name, value in sorted(vars(self).items())
            if value != getattr(type(self), name, [])
        }

    @classmethod
    def load(cls: type[R], fields: object) -> R:
        """Undo `dump`, or raise TypeError."""
        record = cls()
        for name, value in _load(dict, fields).items():
            if not hasattr(record, name):
                continue  # another release's
            if name in cls.LISTS:
                value = [_load(cls.LISTS[name], item) for item in _load(list, value)]
            setattr(record, name, _load(type(getattr(record, name)), value))
        return record


def _dump(item: object) -> object:
    return item.dump() if isinstance(item, Record) else item


def _load(kind: Any, value: object) -> Any:
    if issubclass(kind, Record):
        return kind.load(value)
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise TypeError(f"{value!r:.40} is no {kind.__name__}")
    return value
