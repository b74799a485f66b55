"""One connection to a server, with one request on it at a time. It knows nothing of rooms."""

from __future__ import annotations

import _socket  # the module socket takes a fifth of a say to import
import os
import re
import time

from ..errors import Outage, StoreError
from . import wire
from .address import proxy_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from ssl import SSLContext

    from .address import Address, Proxy

_IDLE_SECONDS = 10  # the server closes after 15
_contexts: dict[tuple[str | None, ...], SSLContext] = {}


class _TunnelRefused(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


class Connection:
    """Its methods raise OSError or Malformed, after which it is good only for closing."""

    _socket: _socket.socket | None = None

    def __init__(self, address: Address, proxy: Proxy | None, seconds: float) -> None:
        self._address, self._proxy = address, proxy
        self._socket = _connect(proxy.address if proxy else address, seconds)
        self._buffer, self._process, self._idle_since = b"", os.getpid(), 0.0
        self.status, self.headers = 0, dict[str, str]()
        if address.secure:
            if proxy:
                place = address.host_and_port
                self._send(f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{proxy.login}\r\n", b"")
                self._read_head()
                if self.status != 200:
                    raise _TunnelRefused(self.status)
            self._socket = _secured(self._socket, address.host, seconds)

    def request(self, method: str, route: str, headers: str, body: bytes, seconds: float) -> None:
        """Send it, and read the head of the response. No single step may take over `seconds`."""
        address, self._idle_since = self._address, 0.0
        target = address.prefix + route
        if self._proxy and not address.secure:
            target, headers = address.name + route, headers + self._proxy.login
        head = f"{method} {target} HTTP/1.1\r\nHost: {address.authority}\r\n{headers}"
        self.allow(seconds)
        try:
            size = "" if method == "GET" else f"Content-Length: {len(body)}\r\n"
            self._send(f"{head}{size}\r\n", body)
        except ConnectionError:
            pass  # it may have refused a large body by its head, and said why
        self._read_head()

    def pieces(self) -> Iterator[bytes]:
        """Yield the body as it comes."""
        if wire.is_chunked(self.headers):
            yield from wire.chunks(self)
        elif (size := wire.length(self.headers)) is not None:
            yield from wire.exactly(self, size)
        else:
            yield from iter(lambda: self.read1(wire.PIECE_BYTES), b"")
            return
        if "close" not in self.headers.get("connection", "").lower():
            self._idle_since = time.monotonic()

    def allow(self, seconds: float) -> None:
        assert self._socket
        self._socket.settimeout(seconds)

    def stirs(self, seconds: float) -> bool:
        """Wait so long for data, or for the end of the connection."""
        assert self._socket
        usual = self._socket.gettimeout() or 0
        try:
            self.allow(max(seconds, 1e-6))
            self._buffer = self._buffer or self._socket.recv(wire.PIECE_BYTES)
        except _socket.timeout:
            return False
        except OSError:
            pass  # reading finds the end
        finally:
            self.allow(usual)
        return True

    def reusable(self) -> bool:
        """Whether its last response was read to the end, by this process, and not long ago."""
        idle = time.monotonic() - self._idle_since
        return bool(self._idle_since) and idle < _IDLE_SECONDS and self._process == os.getpid()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._idle_since = 0.0

    def interrupt(self) -> None:
        """End a wait in another thread."""
        assert self._socket
        try:
            _socket.socket.shutdown(self._socket, _socket.SHUT_RDWR)
        except OSError:
            pass  # it has ended already

    def __del__(self) -> None:
        self.close()

    def readline(self, most: int) -> bytes:
        while not (end := self._buffer.find(b"\n", 0, most) + 1) and len(self._buffer) < most:
            assert self._socket
            if not (more := self._socket.recv(wire.PIECE_BYTES)):
                break
            self._buffer += more
        return self.read1(end or most) if self._buffer else b""

    def read1(self, most: int) -> bytes:
        assert self._socket
        data = self._buffer or self._socket.recv(wire.PIECE_BYTES)
        self._buffer = data[most:]
        return data[:most]

    def _send(self, head: str, body: bytes) -> None:
        assert self._socket
        self._socket.sendall(head.encode() + body[: wire.PIECE_BYTES])
        for start in range(wire.PIECE_BYTES, len(body), wire.PIECE_BYTES):
            self._socket.sendall(memoryview(body)[start : start + wire.PIECE_BYTES])

    def _read_head(self) -> None:
        self.status = 100
        while self.status < 200:
            if not (found := re.match(rb"HTTP/1\.[01] (\d\d\d)", wire.read_line(self))):
                raise wire.Malformed("it does not speak HTTP")
            self.status, self.headers = int(found[1]), wire.read_fields(self)


def reach(address: Address, seconds: float, remedy: str) -> Connection:
    """Connect, or raise Outage; or StoreError if waiting would not help."""
    proxy = proxy_for(address)
    way = f"{address.name} through the proxy {proxy.address.name}" if proxy else address.name
    try:
        return Connection(address, proxy, seconds)
    except _TunnelRefused as refusal:
        kind = Outage if refusal.status >= 500 else StoreError
        remedy = "have it allow the address, or add the host to NO_PROXY"
        raise kind(f"can't reach {way}: it answers {refusal.status}; {remedy}") from None
    except (OSError, wire.Malformed) as error:
        raise _unreachable(way, error, remedy) from None


def _unreachable(way: str, error: Exception, remedy: str) -> StoreError:
    """The errors of ssl are known by their attributes, so that only https loads that module."""
    if reason := getattr(error, "verify_message", ""):
        return StoreError(
            f"{way} has a bad certificate: {reason.rstrip('.')}; "
            "if it is your own authority's, set SSL_CERT_FILE to that authority's certificate"
        )
    if getattr(error, "reason", "") in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return StoreError(f"{way} does not speak https; check the address")
    cause = getattr(error, "strerror", "") or str(error)
    return Outage(f"can't reach {way}: {cause}; {remedy}")


def _connect(address: Address, seconds: float) -> _socket.socket:
    failure = OSError("it has no address")
    places = _socket.getaddrinfo(address.host.encode(), address.port, 0, _socket.SOCK_STREAM)
    for family, kind, protocol, _, place in places:
        try:
            made = _socket.socket(family, kind, protocol)
        except OSError as error:  # as where there is no IPv6
            failure = error
            continue
        try:
            made.settimeout(seconds)
            made.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            made.connect(place)
            return made
        except OSError as error:
            made.close()
            failure = error
    raise failure


def _secured(plain: _socket.socket, host: str, seconds: float) -> _socket.socket:
    import socket
    import ssl

    # Loading the authorities takes far longer than a handshake.
    authorities = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if authorities not in _contexts:
        _contexts[authorities] = ssl.create_default_context()
    with socket.socket(fileno=plain.detach()) as whole:
        whole.settimeout(seconds)
        return _contexts[authorities].wrap_socket(whole, server_hostname=host)
