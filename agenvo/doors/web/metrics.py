"""Counters, in the Prometheus text format."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0, float("inf"))


class Metrics:
    """Labels come from fixed lists, never from a request, so their number is bounded."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: Counter[tuple[str, int]] = Counter()
        self._buckets: Counter[tuple[str, float]] = Counter()
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._counts: Counter[str] = Counter()

    def request(self, route: str, status: int, seconds: float) -> None:
        with self._lock:
            self._requests[route, status] += 1
            self._seconds[route] += seconds
            self._buckets[route, next(bound for bound in _BOUNDS if seconds <= bound)] += 1

    def add(self, name: str, amount: int = 1) -> None:
        with self._lock:
            self._counts[name] += amount

    @contextmanager
    def stream(self) -> Iterator[None]:
        self.add("streams")
        try:
            yield
        finally:
            self.add("streams", -1)

    def render(self, seen: int) -> bytes:
        lines: list[str] = []

        def family(name: str, kind: str, text: str) -> str:
            lines.extend([f"# HELP agenvo_{name} {text}", f"# TYPE agenvo_{name} {kind}"])
            return f"agenvo_{name}"

        with self._lock:
            name = family("http_requests_total", "counter", "Requests answered.")
            for (route, status), count in sorted(self._requests.items()):
                lines.append(f'{name}{{route="{route}",status="{status}"}} {count}')
            name = family("http_request_seconds", "histogram", "Time until the response began.")
            for route, seconds in sorted(self._seconds.items()):
                total = 0
                for bound in _BOUNDS:
                    total += self._buckets[route, bound]
                    label = str(bound).replace("inf", "+Inf")
                    lines.append(f'{name}_bucket{{route="{route}",le="{label}"}} {total}')
                lines.append(f'{name}_sum{{route="{route}"}} {seconds}')
                lines.append(f'{name}_count{{route="{route}"}} {total}')
            for title, kind, text, value in (
                ("messages_seen_total", "counter", "New messages in the room.", seen),
                ("messages_said_total", "counter", "Messages posted here.", self._counts["said"]),
                ("messages_sent_total", "counter", "Messages sent out.", self._counts["sent"]),
                ("open_streams", "gauge", "Open event streams.", self._counts["streams"]),
            ):
                lines.append(f"{family(title, kind, text)} {value}")
        return "\n".join([*lines, ""]).encode()
