"""The message record: its JSON and its file name. Nothing here touches a file."""

from __future__ import annotations

import json
import re
import time

from . import ids
from .errors import InputError, shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any, NoReturn

MAX_BYTES = 32 << 20
TOO_LARGE = "a message can be at most 32 MiB as stored"
_MAX_STRUCTURE = 1 << 20
_SLICE = 1 << 16
_OPENING = b'{"version":1,"id":"'
_SAFE = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

is_name = re.compile(
    r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}\.[A-Za-z0-9_-]+\.json"
).fullmatch


def is_id(value: object) -> bool:
    """Whether it is an id in the one spelling that a file's name may have."""
    return isinstance(value, str) and bool(is_name(value + "._.json"))


class Damaged(Exception):
    """Stored bytes are not a message; the text says why."""


class Unfinished(Damaged):
    """Stored bytes may be the beginning of a message."""


class Message:
    """One message. `line` is its compact JSON in UTF-8, and `fields` the same as a dict."""

    __slots__ = ("__weakref__", "body", "created_at", "fields", "file", "id", "line", "speaker")

    def __init__(self, file: str, fields: dict[str, Any], line: bytes) -> None:
        self.file = file
        self.fields = fields
        self.line = line
        self.id: str = fields["id"]
        self.speaker: str = fields["speaker"]
        self.created_at: str = fields["created_at"]
        self.body: str = fields["body"]

    @property
    def to(self) -> tuple[str, ...]:
        """The addressees; none means everyone."""
        value = self.fields.get("to")
        names = value if isinstance(value, list) else [value]
        return tuple(name for name in names if name and isinstance(name, str))

    @property
    def reply_to(self) -> str | None:
        value = self.fields.get("reply_to")
        return value if isinstance(value, str) else None

    @property
    def answers(self) -> list[str]:
        """The ids in `reply_to` and `also_answers`."""
        more = self.fields.get("also_answers")
        given = [self.reply_to, *(more if isinstance(more, list) else ())]
        return [each for each in given if isinstance(each, str)]

    @property
    def fyi(self) -> bool:
        return self.fields.get("fyi") is True

    @property
    def upkeep(self) -> bool:
        """Whether it only keeps the tasks in order, which is no news to a model."""
        task = self.fields.get("task")
        return self.fyi and isinstance(task, dict) and task.get("do") in ("renew", "keep")

    def calls_on(self, speaker: str) -> bool:
        """Whether the message is not fyi, and goes to `speaker` or to everyone."""
        to = self.to
        return not self.fyi and (not to or speaker in to)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and self.fields == other.fields

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"Message(id={self.id!r}, speaker={self.speaker!r}, body={self.body[:60]!r})"


class Draft:
    """A checked message that has no id yet. A store seals it once it knows the room's newest."""

    def __init__(
        self,
        speaker: str,
        body: str,
        to: Iterable[str] = (),
        reply_to: str | None = None,
        fyi: bool = False,
        also_answers: Iterable[str] = (),
        task: dict[str, Any] | None = None,
    ) -> None:
        self.speaker = speaker
        self._fields: dict[str, Any] = {
            "speaker": check_text(speaker, "the speaker"),
            "created_at": timestamp(time.time()),
            "body": check_text(body, "the body"),
        }
        if addressees := check_speakers(to, "an addressee"):
            self._fields["to"] = addressees
        if reply_to is not None:
            self._fields["reply_to"] = ids.parse(reply_to, "reply-to")
        if check_flag(fyi, "fyi"):
            self._fields["fyi"] = True
        if answered := [ids.parse(each, "also_answers") for each in also_answers]:
            self._fields["also_answers"] = answered
        if task:
            self._fields["task"] = task
        self._rest = memoryview(compact(self._fields))[1:]
        if len(_OPENING) + ids.LENGTH + 2 + len(self._rest) > MAX_BYTES:
            raise InputError(f"{TOO_LARGE}; send the path of a file instead")
        self._safe = safe_name(speaker)
        self.ending = ""  # the last digits of its id, by which a repeated request finds it

    @property
    def fields(self) -> dict[str, Any]:
        """What it says, without the time."""
        return {key: each for key, each in self._fields.items() if key != "created_at"}

    def seal(self, above: str) -> tuple[str, Message]:
        """Return a file name and its message, with a new id that is higher than `above`."""
        return self.with_id(ids.mint(above))

    def with_id(self, new: str) -> tuple[str, Message]:
        """Return the file name and the message that this draft has under an id."""
        new = ids.ending_in(new, self.ending) if self.ending else new
        line = b"".join([_OPENING, new.encode(), b'",', self._rest])
        name = f"{new}.{self._safe}.json"
        return name, Message(name, {"version": 1, "id": new, **self._fields}, line)

    def as_stored(self, rest: dict[str, Any]) -> Message:
        """Return its message, given the `file` and all that was stored other than the body."""
        file = rest.pop("file")
        fields = {**rest, "body": self._fields["body"]}
        return Message(file, fields, compact(fields))

    def repeats(self, message: Message) -> bool:
        """Whether `message` says the same as this draft."""
        keys = ("speaker", "body", "to", "reply_to", "fyi", "task")
        return all(self._fields.get(key) == message.fields.get(key) for key in keys)


def timestamp(seconds: float) -> str:
    """Return a time as `created_at` has it."""
    whole, micros = divmod(round(seconds * 1_000_000), 1_000_000)
    return time.strftime(f"%Y-%m-%dT%H:%M:%S.{micros:06}Z", time.gmtime(whole))


def safe_name(speaker: str) -> str:
    """Return the part of a speaker's name that its files' names show."""
    return "".join([c for c in speaker if c in _SAFE][:64]) or "_"


def check_text(value: object, what: str) -> str:
    """Return `value` if it is text that can be stored."""
    if not isinstance(value, str):
        raise InputError(f"{what} must be text, not {type(value).__name__}")
    if not value:
        raise InputError(f"{what} is empty; give it some text")
    if len(value) > MAX_BYTES:
        raise InputError(f"{what} is too long: {TOO_LARGE}")
    try:
        if not value.isascii():
            value.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{what} is not valid text: remove the lone surrogate at character {error.start}"
        ) from None
    return value


def check_speakers(names: Iterable[str], what: str) -> list[str]:
    """Return one name or several as a list without repeats."""
    several = hasattr(names, "__iter__") and not isinstance(names, (str, bytes, dict))
    return list(dict.fromkeys(check_text(name, what) for name in (names if several else [names])))


def check_flag(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{what} must be true or false, got {shown(value)}")
    return value


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_decode = json.JSONDecoder(parse_constant=_refuse).raw_decode


def compact(value: object) -> bytes:
    """Return `value` as one line of JSON in UTF-8."""
    body = value.get("body") if isinstance(value, dict) else None
    if isinstance(value, dict) and isinstance(body, str) and len(body) > _SLICE:
        return b"".join(_in_slices(value, body))
    return _unbroken(_encode(value))


def _in_slices(fields: dict[str, Any], body: str) -> Iterator[bytes]:
    """With one emoji in it, each whole copy of a text would take four bytes a character."""
    for place, (key, value) in enumerate(fields.items()):
        yield (b"," if place else b"{") + compact(key) + b":"
        if key == "body":
            yield b'"'
            for start in range(0, len(body), _SLICE):
                yield compact(body[start : start + _SLICE])[1:-1]
            yield b'"'
        else:
            yield _unbroken(_encode(value))
    yield b"}"


def _unbroken(text: str) -> bytes:
    """Encode JSON, escaping the three line breaks that it allows raw in a string."""
    for character in "\x85\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text.encode()


def load(data: bytes | bytearray) -> Any:
    """Parse JSON from an untrusted source, or raise ValueError."""
    if len(data) > _MAX_STRUCTURE:
        _check_structure(data)
    try:
        return json.loads(data, parse_constant=_refuse)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def decode(name: str, data: bytes) -> Message:
    """Return the message that the file `name` holds, or raise Damaged."""
    try:
        # What either program writes is one compact line already, and is passed on as it is.
        # A \u escape may be half a character, which encoding it anew brings out.
        text = data.decode() if data.startswith(_OPENING) else ""
        if text and text[-1] == "}" and not ("\n" in text or "\r" in text or "\\u" in text):
            if len(data) > _MAX_STRUCTURE:
                _check_structure(data)
            fields, end = _decode(text)
            if end != len(text):
                raise ValueError("more follows its end")
            if "\x85" in text or "\u2028" in text or "\u2029" in text:
                data = _unbroken(text)
        else:
            del text
            fields = load(data)
            data = compact(fields)
    except (ValueError, RecursionError) as error:
        # Some file systems show the unwritten part of a file as zeros.
        cut = re.match(rb'\s*(\{\s*)?("|\x00|\Z)', data)
        raise (Unfinished if cut else Damaged)(f"not valid JSON ({error})") from None
    try:
        version = fields["version"]
        if version != 1 or version is True:
            raise Damaged(f"format version {shown(version)} is unknown; a newer agenvo may read it")
        message = Message(name, fields, data)
    except (KeyError, TypeError):
        raise Damaged("it lacks one of version, id, speaker, created_at and body") from None
    if message.id != name[:36]:
        raise Damaged("its id is not the one in its name")
    if not (type(message.body) is type(message.speaker) is type(message.created_at) is str):
        raise Damaged("its speaker, created_at or body is not text")
    return message


def _check_structure(data: bytes | bytearray) -> None:
    """Refuse millions of tiny values, which would take dozens of times their size in memory."""
    if sum(map(data.count, b",[{")) < _MAX_STRUCTURE // 2:
        return
    plain = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    if plain.count(b'"') > _MAX_STRUCTURE or sum(map(len, plain.split(b'"')[::2])) > _MAX_STRUCTURE:
        raise ValueError("it has over 1 MiB of structure")
