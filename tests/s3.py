"""A real MinIO on loopback, and a handle on the relay that stands in front of it."""

import hashlib
import hmac
import http.client
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from urllib.parse import urlencode

from support import ROOT, TESTS, Running, actor, eventually, missing, package

KEY, SECRET = "madeupkey", "madeup-secret-123"
RELEASE_1 = "d8784dd"


def isolate(environment):
    """Make sure that no setting of this machine can lead OpenDAL beyond loopback."""
    for name in list(environment):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            del environment[name]
    environment.update(
        AWS_ENDPOINT_URL="http://127.0.0.1:1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID=KEY,
        AWS_SECRET_ACCESS_KEY=SECRET,
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def operator(location):
    return package("opendal").Operator.from_uri(location)


def holding(location, text):
    """Return the objects of a room, hidden ones too, that hold this text."""
    bucket = operator(location)
    paths = [entry.path for entry in bucket.list("/", recursive=True) if entry.path[-1] != "/"]
    return [path for path in paths if text.encode() in bytes(bucket.read(path))]


def old_actor(folder):
    """Unpack release 1.0.0 from the history, and return its counterpart of `actor`."""
    command = ["git", "-C", ROOT, "archive", RELEASE_1, "agenvo", "tests/actor.py"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        missing("the git history, for release 1.0.0")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return lambda **conditions: [sys.executable, f"{folder}/tests/actor.py", json.dumps(conditions)]


def speak_at_once(location, writers, says, actor=actor):
    """Have w0, w1... each say 0, 1... Return how long that took, and each say that succeeded."""
    with ExitStack() as stack:
        command = actor(says=says, gate=True)
        crowd = [
            stack.enter_context(Running(location, f"w{number}", command=command))
            for number in range(writers)
        ]
        for writer in crowd:
            writer.line()
        began = time.perf_counter()
        for writer in crowd:
            writer.send(b"")
        for writer in crowd:
            writer.process.wait(120)
        took = time.perf_counter() - began
        return took, [each for writer in crowd if not writer.wait() for each in writer.json()]


class Endpoint:
    def room(self, path=None, bucket="rooms", **options):
        settings = {
            "endpoint": f"http://127.0.0.1:{self.port}",
            "region": "us-east-1",
            "disable_ec2_metadata": "true",
            **options,
        }
        query = urlencode({key: value for key, value in settings.items() if value is not None})
        return f"s3://{bucket}/{path or os.urandom(6).hex()}?{query}"

    def request(self, method, path, body=b"", headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


class Minio(Endpoint):
    """Has the buckets `rooms`, `open` (anyone may write) and `public` (anyone may read)."""

    def __init__(self, binary, folder):
        self.port = free_port()
        self.process = subprocess.Popen(
            [
                *(binary, "server", "--quiet", str(folder / "data")),
                *("--address", f"127.0.0.1:{self.port}"),
                *("--console-address", f"127.0.0.1:{free_port()}"),
            ],
            env={
                "HOME": str(folder),
                "MINIO_ROOT_USER": KEY,
                "MINIO_ROOT_PASSWORD": SECRET,
                "MINIO_BROWSER": "off",
                "MINIO_UPDATE": "off",
            },
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            eventually(self._is_ready, 60)
            assert self._signed_put("/rooms")
            reading = ["s3:GetObject", "s3:ListBucket"]
            for bucket, actions in {"open": [*reading, "s3:PutObject"], "public": reading}.items():
                rule = {"Effect": "Allow", "Principal": "*", "Action": actions}
                rule["Resource"] = [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"]
                policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]}).encode()
                assert self._signed_put(f"/{bucket}")
                assert self._signed_put(f"/{bucket}", "policy=", policy)
        except BaseException:
            self.__exit__()
            raise

    def _is_ready(self):
        """It takes requests sooner, but may then lose a policy as it loads its buckets."""
        try:
            return self.request("GET", "/minio/health/cluster")[0] == 200
        except OSError:
            return False

    def _signed_put(self, path, query="", body=b""):
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        digest = hashlib.sha256(body).hexdigest()
        headers = {"host": f"127.0.0.1:{self.port}", "x-amz-content-sha256": digest}
        headers["x-amz-date"] = now
        names, scope = ";".join(headers), f"{now[:8]}/us-east-1/s3/aws4_request"
        fields = "".join(f"{name}:{value}\n" for name, value in headers.items())
        request = "\n".join(["PUT", path, query, fields, names, digest])
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        key = f"AWS4{SECRET}".encode()
        for part in [*scope.split("/"), text]:
            key = hmac.digest(key, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={KEY}/{scope}, SignedHeaders={names}, "
            f"Signature={key.hex()}"
        )
        return self.request("PUT", f"{path}?{query}", body, headers)[0] < 300


class Relay(Endpoint):
    """A process of its own, since a listing in OpenDAL stops all threads of the one it is in."""

    def __init__(self, minio):
        command = [sys.executable, str(TESTS / "relay.py"), str(minio.port)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        with self.process.stdout:
            self.port = int(self.process.stdout.readline())

    def set(self, **faults):
        """Replace the faults, and return the requests that came since the last call."""
        return json.loads(self.request("POST", "/_relay", json.dumps(faults).encode())[1])
