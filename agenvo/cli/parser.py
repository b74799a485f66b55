"""argparse, made safe for free text.

Left alone, argparse reads `-broken build` as `-b 'roken build'`, refuses `-b '- item'`, and in
some versions loses words that follow an option. So we first sort the arguments into options
and text, and mark text with a NUL, which no real argument can hold.
"""

from __future__ import annotations

import argparse
import os
import sys

from ..errors import InputError, shown
from ..query import check_count, check_seconds
from ..room import Room, is_served
from .output import write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

_TEXT = "\0"
_POINTER = "to send text that starts with a dash, put -- before it"

# Our messages are in English. Searching for argparse's translations costs a twentieth of a say.
vars(argparse)["_"] = lambda message: message


def text(argument: str) -> str:
    """Read an argument as UTF-8, whatever the locale."""
    if os.name == "nt":
        return argument
    try:
        return os.fsencode(argument).decode()
    except UnicodeDecodeError as error:
        raise InputError(not_text("the argument", error)) from None


def not_text(source: str, error: UnicodeDecodeError) -> str:
    return (
        f"{source} is not valid text: byte 0x{error.object[error.start]:02x} at offset "
        f"{error.start}; convert it to UTF-8"
    )


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=26, width=92)  # no width would import shutil

    def _set_color(self, *arguments: Any, **options: Any) -> None:
        """Python 3.14 loads its colour themes here, at a cost of 15 ms; only help needs them."""
        if sys.version_info[:2] != (3, 14) or "-h" in sys.argv or "--help" in sys.argv:
            getattr(super(), "_set_color")(*arguments, **options)  # noqa: B009


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, usage: str, description: str, examples: str = "") -> None:
        super().__init__(
            prog=f"agenvo {command}",
            usage=f"agenvo {command} {usage}".rstrip(),
            description=description,
            epilog=examples and f"examples:\n{examples}",
            formatter_class=_Formatter,
            add_help=False,
            allow_abbrev=False,
        )
        self._options = self.add_argument_group("arguments")
        self._known: dict[str, argparse.Action] = {}
        self._repeatable: list[argparse.Action] = []
        self.flag("-h", "--help", help="show this help")
        self.literal = 0  # how many positionals came after --

    def flag(self, *names: str, help: str) -> None:
        action = self._options.add_argument(*names, action="store_true", help=help)
        self._known.update(dict.fromkeys(names, action))

    def value(
        self, *names: str, kind: Callable[[str], Any] = text, repeat: bool = False, **rest: Any
    ) -> None:
        """Add a positional, or an option that takes a value."""

        def convert(argument: str) -> Any:
            argument = argument.removeprefix(_TEXT)
            try:
                return kind(argument)
            except InputError as error:
                raise argparse.ArgumentTypeError(str(error)) from None
            except ValueError:
                whole = "" if rest.get("metavar") == "SECONDS" else "whole "
                problem = f"needs a {whole}number, got {shown(argument)}"
                raise argparse.ArgumentTypeError(problem) from None

        if repeat:
            rest.update(action="append", default=[])
        action = self._options.add_argument(*names, type=convert, **rest)
        self._known.update(dict.fromkeys(action.option_strings, action))
        if repeat:
            self._repeatable.append(action)

    def count(self, name: str, default: int | None, help: str, least: int = 0) -> None:
        def kind(argument: str) -> int | None:
            return check_count(int(argument), "it", least)

        help += "" if default is None else f" ({default})"
        self.value(name, kind=kind, default=default, metavar="N", help=help)

    def seconds(self, name: str, default: float | None, help: str) -> None:
        def kind(argument: str) -> float:
            return check_seconds(float(argument), "it")

        help += f" ({default})" if default else ""
        self.value(name, kind=kind, default=default, metavar="SECONDS", help=help)

    def room(self, required: bool = True) -> None:
        told = "a directory, a server's address, or a URI such as s3://b/r"
        self.value("room", kind=str, nargs=None if required else "?", metavar="ROOM", help=told)

    def speaker(self, required: bool = True) -> None:
        self.value("--as", dest="speaker", required=required, metavar="SPEAKER", help="your name")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message.replace(_TEXT, '')}; see {self.prog} --help")

    def parse(self, arguments: list[str], speech: bool = False) -> argparse.Namespace:
        """Parse the arguments. With `speech`, they may hold the words of a message."""
        options: list[str] = []
        words: list[str] = []
        seen: list[argparse.Action] = []
        rest = iter(arguments)
        for argument in rest:
            if argument == "--":
                self.literal = len(literal := list(rest))
                words += literal
                break
            name, equals, value = argument.partition("=")
            if argument[:2] == "-f" and name not in self._known and len(argument.split()) == 1:
                name, equals, value = "-f", "=", argument[2:]
            action = self._known.get(name)
            if not action:
                if _looks_like_option(argument):
                    self.error(f"unknown option {name:.40}" + (f"; {_POINTER}" if speech else ""))
                words.append(argument)
                continue
            if action in seen and action not in self._repeatable:
                self.error(f"{name} is given twice")
            seen.append(action)
            if action.nargs == 0:
                options.append(argument)
                continue
            if not equals:
                value = next(rest, "--")
                if value == "--" or value in self._known:
                    self.error(f"{name} needs a value (write {name}=TEXT if it is like an option)")
            options += [name, _TEXT + value]
        if self._known["-h"] in seen:
            if speech and words and len(words) + len(seen) > 2:
                self.error(f"help was asked for, so nothing was sent; {_POINTER}")
            write(self.format_help().encode())
            raise SystemExit(0)
        return self.parse_args(options + [_TEXT + word for word in words])


def _looks_like_option(argument: str) -> bool:
    one_word = len(argument.split()) == 1
    return argument[:1] == "-" and one_word and argument.lstrip("-")[:1].isalpha()


def open_room(location: str, **options: Any) -> Room:
    if "://" in location and not (location.startswith(("file:", "fs:")) or is_served(location)):
        import signal

        # Python's own handler would wait until OpenDAL's request has ended.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return Room(location, **options)
