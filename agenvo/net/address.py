"""A server's address, and the proxy that leads there."""

from __future__ import annotations

import os
import re

from ..errors import InputError

_URL = (
    r"(https?)://(\[[0-9a-f:.]+\]|[^][/:@?#\x00-\x20\x7f]+)(?::(\d{1,5}))?(/[^?#\x00-\x20\x7f]*)?"
)
_PORTS = {"http": 80, "https": 443}


class Address:
    """`name` is the same for every spelling, and `prefix` is the path before each route."""

    def __init__(self, url: str, what: str = "the address", variable: str = "") -> None:
        if "#" in url or "?" in url or "@" in url.partition("://")[2].partition("/")[0]:
            raise InputError(
                f"{what} can have no token, user or options in it; "
                f"take those out, and put the token in {variable}"
            )
        found = re.fullmatch(_URL, url, re.IGNORECASE)
        if not found or not url.isascii() or not 0 < int(found[3] or 1) < 65536:
            raise InputError(f"{what} is malformed; write it in ASCII, like http://host:port/path")
        scheme, host = found[1].lower(), found[2].lower()
        self.secure, self.host = scheme == "https", host.strip("[]")
        self.port = int(found[3] or _PORTS[scheme])
        self.host_and_port = f"{host}:{self.port}"
        self.authority = host if self.port == _PORTS[scheme] else self.host_and_port
        self.prefix = (found[4] or "").rstrip("/")
        self.name = f"{scheme}://{self.authority}{self.prefix}"


class Proxy:
    """`login` is the header line that it wants, if any."""

    def __init__(self, url: str) -> None:
        from base64 import b64encode
        from urllib.parse import unquote_to_bytes

        scheme, _, rest = url.strip().rpartition("://")
        user, _, place = rest.rstrip("/").rpartition("@")
        try:
            if scheme.lower() not in ("", "http"):
                raise InputError
            self.address = Address(f"http://{place}")
        except InputError:
            raise InputError(
                "the proxy in the environment must be like http://host:port; "
                "change it, or add the host to NO_PROXY"
            ) from None
        secret = b64encode(unquote_to_bytes(user if ":" in user else user + ":")).decode()
        self.login = f"Proxy-Authorization: Basic {secret}\r\n" if user else ""


def proxy_for(address: Address) -> Proxy | None:
    """Follow HTTP_PROXY, HTTPS_PROXY and NO_PROXY, but never send this machine's own away."""
    own = address.host in ("localhost", "::1") or re.fullmatch(r"127[.\d]+", address.host)
    if own or not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from urllib import request

    url = request.getproxies_environment().get("https" if address.secure else "http")
    return Proxy(url) if url and not request.proxy_bypass(address.host_and_port) else None
