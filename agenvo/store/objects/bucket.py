"""Requests to an object store through OpenDAL: time-outs, retries, and errors in our words."""

from __future__ import annotations

import copy
import random
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from ...errors import InputError, Outage, StoreError
from ..uri import Uri

T = TypeVar("T")

SCHEMES = ("s3", "gcs", "azblob", "oss", "cos")
TIMEOUT_SECONDS = 5.0
PATIENCE_SECONDS = 12.0
_HURRIED_SECONDS = 0.3
_PAUSES = (0.0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
SLOWEST_UPLOAD = 100_000  # bytes a second
_RUN = 16
_DIRECTORY_BUCKETS = ("--x-s3", "--xa-s3")  # the second is an access point of one
_FLEETING = ("memory", "dashmap", "moka", "mini-moka", "memcached")


class Bucket:
    def __init__(self, uri: Uri, hurried: bool = False) -> None:
        self._uri = uri
        self._patience = _HURRIED_SECONDS if hurried else PATIENCE_SECONDS
        self._allowed = self._deadline = float("inf")
        if uri.scheme == "s3" and uri.bucket.endswith(_DIRECTORY_BUCKETS):
            raise InputError(
                f"{uri.shown} is in a directory bucket, which can't list in order or from a "
                "cursor; use a general purpose bucket"
            )
        if uri.scheme in _FLEETING:
            raise InputError(
                f"a {uri.scheme} room would vanish with the command; use a directory or s3://"
            )
        if uri.scheme not in SCHEMES:
            raise InputError(
                f"{uri.scheme!r} is an unknown scheme, or not known to create an object only if "
                f"absent, which ordering needs; use file, {', '.join(SCHEMES)}"
            )
        try:
            import opendal
            from opendal.exceptions import Conflict  # noqa: F401 - new in the oldest we accept
        except ImportError:
            newer = "Python 3.10+ and " if sys.version_info < (3, 10) else ""
            raise StoreError(
                f"a room at {uri.scheme}:// needs {newer}opendal 0.47.7+: pip install opendal "
                "(under pipx: pipx inject agenvo opendal)"
            ) from None
        self._opendal: Any = opendal
        known = set(getattr(opendal.config, f"{uri.scheme.title()}Config").__annotations__)
        uri.check_options(known - {"scheme"})
        if uri.options.get("endpoint") == "":
            raise InputError("the room's URI has an empty endpoint; fill it in or remove it")
        try:
            self._plain: Any = opendal.Operator.from_uri(uri.text)
        except BaseException as error:
            if "spawn worker thread" in str(error):
                raise StoreError("OpenDAL can't start a thread; raise the process limit") from None
            if not isinstance(error, Exception):
                raise
            if "region" in str(error):
                raise InputError(
                    f"no region for {uri.shown}; set AWS_REGION or the URI's region option"
                ) from None
            raise InputError(f"can't open {uri.shown}: {self._gist(error)}") from None
        able = self._plain.capability()
        if not able.write_with_if_not_exists:
            raise self.unordered()
        self.skips_ahead: bool = able.list_with_start_after
        # Azure may confirm a copy while the target is still empty.
        self._copies: bool = able.copy and uri.scheme != "azblob"
        self._operator = self._timed(TIMEOUT_SECONDS)

    def limited(self, seconds: float) -> Bucket:
        """Return this bucket for one say: it starts no request once the time is up."""
        limited = copy.copy(self)
        limited._allowed, limited._deadline = seconds, time.monotonic() + seconds
        return limited

    def pause(self, seconds: float) -> None:
        time.sleep(max(0, min(seconds, self._deadline - time.monotonic())))

    def _timed(self, seconds: float) -> Any:
        return self._plain.layer(
            self._opendal.layers.TimeoutLayer(timeout=seconds, io_timeout=seconds)
        )

    def unordered(self) -> StoreError:
        return StoreError(
            f"the server of {self._uri.shown} does not honour create-if-absent, so messages "
            "could be missed; upgrade it, or use another"
        )

    def read(self, path: str) -> bytes | None:
        return self._call(lambda: bytes(self._operator.read(path)), "NotFound")

    def create(self, path: str, data: bytes) -> bool:
        """Write unless the object exists. False may also mean that our own first try landed."""
        operator = self._timed(TIMEOUT_SECONDS + len(data) // SLOWEST_UPLOAD)
        errors = self._opendal.exceptions

        def write() -> bool:
            try:
                operator.write(path, data, if_not_exists=True)
            except (errors.RateLimited, errors.PermissionDenied):
                # A limit on writes to one key, or a ban on overwrites, may come before the 412.
                if operator.exists(path):
                    return False
                raise
            return True

        return bool(self._call(write, "ConditionNotMatch", "AlreadyExists"))

    def copy(self, source: str, target: str) -> bool:
        """Copy within the server, which may overwrite. Return whether the target is there."""

        def attempt() -> bool:
            try:
                if self._copies:
                    self._timed(PATIENCE_SECONDS).copy(source, target)
                    return True
            except Exception as error:
                if _is_passing(error) and not self._operator.exists(target):
                    raise
            return bool(self._operator.exists(target))

        return bool(self._call(attempt))

    def written_at(self, path: str) -> float | None:
        found = self._call(lambda: self._operator.stat(path).last_modified, "NotFound")
        return found and float(found.timestamp())

    def delete(self, path: str) -> None:
        self._call(lambda: self._operator.delete(path))

    def overwrite(self, path: str, data: bytes) -> None:
        self._call(lambda: self._operator.write(path, data))

    def erase(self, path: str, or_empty: bool) -> bool:
        """Delete an object, or else perhaps empty it. Return False if that can't be done now."""

        def attempt() -> bool:
            try:
                self._operator.delete(path)
            except self._opendal.exceptions.PermissionDenied:
                if not or_empty:
                    raise
                self._operator.write(path, b"")
            return True

        with suppress(StoreError):
            return bool(self._call(attempt, "RateLimited"))
        return False

    def list(
        self,
        folder: str,
        start: str = "",
        enough: Callable[[str, int], bool] = lambda _path, _count: False,
        page: int | None = None,
        recursive: bool = False,
    ) -> tuple[dict[str, int], bool]:
        """Return the sizes of the objects after `start`, and whether that is all of them.

        The listing ends early after a run of objects for which `enough(path, count so far)` is
        true, but only if the server has shown that it lists in order.
        """

        def walk() -> tuple[dict[str, int], bool]:
            sizes: dict[str, int] = {}
            previous, ordered, run = "", True, 0
            skip = start if start and self.skips_ahead else None
            for entry in self._operator.list(
                folder, start_after=skip, limit=page, recursive=recursive
            ):
                path = entry.path
                if path.endswith("/"):
                    continue
                ordered, previous = ordered and path > previous, path
                if path > start:
                    sizes[path] = entry.metadata.content_length
                    run = run + 1 if enough(path, len(sizes)) else 0
                    if ordered and run >= _RUN:
                        return sizes, False
            return sizes, True

        result = self._call(walk)
        assert result
        return result

    def _call(self, request: Callable[[], T], *expected: str) -> T | None:
        """Make a request, with retries. Return None for the `expected` kinds of error."""
        began = time.monotonic()
        pauses = iter(_PAUSES)
        while time.monotonic() < self._deadline:
            try:
                return request()
            except BaseException as error:
                kind = type(error).__name__
                if not isinstance(error, Exception) and kind != "PanicException":
                    raise
                if kind in expected:
                    return None
                passing = _is_passing(error)
                pause = next(pauses, None)
                if not passing or pause is None or time.monotonic() - began > self._patience:
                    raise self._explain(error, passing) from None
            self.pause(pause * random.uniform(0.5, 1.5))
        raise Outage(
            f"gave up speaking in {self._uri.shown} after {self._allowed:.0f} s; "
            "check the server and the network"
        )

    def _explain(self, error: BaseException, passing: bool) -> StoreError:
        kind, text, room = type(error).__name__, str(error), self._uri.shown
        server = f"the server {self._uri.endpoint()}".rstrip()
        if kind == "PanicException" or "panicked" in text:
            return StoreError(
                "OpenDAL could not start its HTTP client, which needs CA certificates even for "
                "http; install ca-certificates, or set SSL_CERT_FILE"
            )
        if passing:
            if "timeout" in text or "timed out" in text:
                return Outage(f"{server} does not answer for {room}; check it and the network")
            if "status:" not in text:
                return Outage(f"can't reach {server} for {room}; check that it is running")
            return Outage(f"{server} keeps failing for {room} ({self._gist(error)}); try later")
        if kind in ("ConfigInvalid", "NotFound"):
            return StoreError(f"the bucket of {room} does not exist; create it, or fix its name")
        if kind == "PermissionDenied" or "credential" in text.lower() or "ExpiredToken" in text:
            return StoreError(
                f"access to {room} was refused ({self._gist(error)}); "
                "check the credentials and their permissions"
            )
        return StoreError(f"{room} failed: {self._gist(error)}; check the endpoint and the region")

    def _gist(self, error: BaseException) -> str:
        """Return the server's code or OpenDAL's summary, without the request that it quotes."""
        text = str(error)
        found = re.search(r'code: "(\w+)"', text) or re.search(r"=> ([^,\n]*)", text)
        gist = found[1] if found else type(error).__name__
        for secret in filter(None, self._uri.secrets):
            gist = gist.replace(secret, "***")
        return gist[:120]


def fills(page: int, count: int) -> bool:
    """Whether so many objects are `enough`, for a listing that is to end with its first page."""
    return count > page - _RUN - 4  # folders take places on a page too


def _is_passing(error: BaseException) -> bool:
    return type(error).__name__ == "Conflict" or "(temporary)" in str(error)[:40]
