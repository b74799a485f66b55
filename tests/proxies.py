"""What may stand between a client and `agenvo serve`, each on loopback and in threads."""

import random
import re
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress


@contextmanager
def listening(handle):
    """Call `handle` with each connection. Give the port."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                handle(self.request)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def splice(front, port, up=lambda data: data, down=lambda data: data, first=b""):
    """Pass data both ways through these filters. One that returns less than it got ends it."""
    with socket.create_connection(("127.0.0.1", port)) as back:
        back.sendall(first)
        while True:
            for source in select.select([front, back], [], [])[0]:
                data = source.recv(1 << 16)
                passed = (up if source is front else down)(data)
                (back if source is front else front).sendall(passed)
                if not data or isinstance(passed, Last):
                    return


class Last(bytes):
    """After this, the connection is cut."""


class Cutter:
    """Cuts requests and replies at a random place, with this chance for each piece."""

    def __init__(self, port, chance=0.0):
        self.port, self.chance, self.cuts = port, chance, 0
        self.lose_replies_to = None  # a pattern of requests, which stays until a test clears it
        self.lose_once = False
        self._random = random.Random(3)

    def __call__(self, front):
        doomed = []

        def up(data):
            if self.lose_replies_to and re.match(self.lose_replies_to, data):
                doomed.append(data)
                self.lose_replies_to = None if self.lose_once else self.lose_replies_to
            return self._cut(data)

        splice(front, self.port, up, lambda data: Last() if doomed else self._cut(data))

    def _cut(self, data):
        if data and self._random.random() < self.chance:
            self.cuts += 1
            return Last(data[: self._random.randrange(len(data) + 1)])
        return data


def answering(response, seen):
    """Return a server that is not ours."""

    def handle(front):
        seen.append(front.recv(1 << 16))
        front.sendall(response)

    return handle


def certificate(folder, name="localhost"):
    paths = folder / f"{name}.pem", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    subprocess.run(
        [*command, "-out", paths[0], "-keyout", paths[1]], check=True, capture_output=True
    )
    return paths


def tls_with_prefix(port, paths, prefix=b"/team/a"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*paths)

    def handle(plain):
        with context.wrap_socket(plain, server_side=True) as front:
            splice(front, port, lambda data: data.replace(b" " + prefix + b"/", b" /", 1))

    return handle


def forwarding(port, seen):
    """Return a forward proxy, for which every host is this port."""

    def handle(front):
        seen.append(first := front.recv(1 << 16))
        if first.startswith(b"CONNECT "):
            front.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            first = b""
        splice(front, port, first=first)

    return handle
