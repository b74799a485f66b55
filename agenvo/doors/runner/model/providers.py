"""Where each model is, and where its key comes from."""

from __future__ import annotations

import os
import shlex
import subprocess
from typing import NamedTuple

from ....errors import InputError, shown
from ....net.address import Address

URL_KEY = "AGENVO_MODEL_KEY"
_KEY_SECONDS = 120  # a keychain may ask its person
_SHORTEST_SECRET = 12  # a shorter key is a placeholder, such as EMPTY


class Provider(NamedTuple):
    base: str
    base_variable: str
    route: str  # which follows the base
    key_variables: tuple[str, ...]


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_BASE_URL", "", ("OPENAI_API_KEY",)),
    "anthropic": Provider(
        "https://api.anthropic.com", "ANTHROPIC_BASE_URL", "/v1", ("ANTHROPIC_API_KEY",)
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        "/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ),
    "nim": Provider(
        "https://integrate.api.nvidia.com/v1", "NVIDIA_BASE_URL", "", ("NVIDIA_API_KEY",)
    ),
    "ollama": Provider("127.0.0.1", "OLLAMA_HOST", "/v1", ()),
}
KEY_VARIABLES = [URL_KEY, *(name for each in PROVIDERS.values() for name in each.key_variables)]


class Spec:
    """One `--model`. `provider` is '' for a URL, and `source` says where its key is from."""

    def __init__(self, text: str) -> None:
        if "://" in text:
            self.provider, (url, _, self.model) = "", text.partition("#")
            url = url.rstrip("/").removesuffix("/chat/completions")
        else:
            self.provider, _, self.model = text.partition(":")
            url = _base_of(self.provider) if self.provider in PROVIDERS else ""
        if not (url and self.model):
            raise InputError(
                f"--model needs URL#MODEL, or PROVIDER:MODEL with one of {', '.join(PROVIDERS)}, "
                f"got {shown(text)}"
            )
        variables = PROVIDERS[self.provider].key_variables if self.provider else (URL_KEY,)
        self.source = next(filter(os.environ.get, variables), "".join(variables[:1]))
        self.address = Address(url, "the model's address", self.source or URL_KEY)
        self.name = text if self.provider else f"{self.address.name}#{self.model}"
        self.key_command = self.key = ""
        self.every_key: set[str] = set()  # that it has had

    def fetch_key(self) -> None:
        if self.key_command:
            self.key, self.source = _printed_by(self.key_command), "its --key-command"
        elif self.source:
            self.key = os.environ.get(self.source, "").strip()
        self.every_key.add(self.key)
        if not self.key and self.provider and self.source:
            raise InputError(f"{self.name} needs a key; set {self.source}, or give --key-command")
        if not (self.key.isascii() and self.key.isprintable()):
            raise InputError(f"the key from {self.source} is not one line of ASCII; check it")


def _base_of(name: str) -> str:
    provider = PROVIDERS[name]
    base = os.environ.get(provider.base_variable, "").strip().rstrip("/") or provider.base
    if name == "ollama" and "://" not in base:  # its variable is a host, and perhaps a port
        base = f"http://{base}" + ("" if ":" in base.rpartition("]")[2] else ":11434")
    return base.removesuffix(provider.route) + provider.route


def fetch_keys(specs: list[Spec]) -> None:
    """The one variable for URLs goes only to the first one's server."""
    first = ""
    for spec in specs:
        if not spec.provider:
            server = spec.address.name.removesuffix(spec.address.prefix)
            first = first or server
            spec.source = URL_KEY if server == first else ""
        spec.fetch_key()


def secrets_of(specs: list[Spec]) -> list[str]:
    """Return the keys in use, and those of the other providers."""
    keys = [key for spec in specs for key in spec.every_key]
    keys += [os.environ.get(name, "") for name in KEY_VARIABLES]
    return sorted({key.strip() for key in keys if len(key) >= _SHORTEST_SECRET}, key=len)[::-1]


def without_keys(text: str, specs: list[Spec]) -> str:
    for key in secrets_of(specs):
        text = text.replace(key, "[a key]")
    return text


def _printed_by(command: str) -> str:
    try:
        done = subprocess.run(
            command if os.name == "nt" else shlex.split(command) or [""],
            stdout=subprocess.PIPE,
            timeout=_KEY_SECONDS,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        slow = isinstance(error, subprocess.TimeoutExpired)
        cause = "it does not end" if slow else getattr(error, "strerror", error)
        raise InputError(f"can't run the --key-command: {cause}; check it") from None
    lines = done.stdout.decode("utf-8-sig", "replace").strip().splitlines()
    if done.returncode or not lines:
        problem = f"ended with status {done.returncode}" if done.returncode else "printed no key"
        raise InputError(f"the --key-command {problem}; check it")
    return lines[0].strip()
