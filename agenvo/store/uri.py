"""A room's URI, read as the original reads it, and kept out of everything that is shown."""

from __future__ import annotations

import os
import posixpath
import re
from urllib.parse import parse_qsl, unquote, urlsplit

from ..errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

_SECRET = re.compile(
    r"secret|password|token(?!_file)|credential$|access_key_id|key(_md5|_sha256)?$|external_id"
)
# The other names that OpenDAL reads for options, which its Python types leave out. The options
# of oss and cos have none.
_ALIASES = {
    "s3": {
        "access_key_id": "aws_access_key_id",
        "bucket": "aws_bucket aws_bucket_name bucket_name",
        "checksum_algorithm": "aws_checksum_algorithm",
        "enable_request_payer": "aws_request_payer request_payer",
        "enable_virtual_host_style": "aws_virtual_hosted_style_request "
        "virtual_hosted_style_request",
        "endpoint": "aws_endpoint aws_endpoint_url endpoint_url",
        "profile": "aws_profile",
        "region": "aws_region",
        "secret_access_key": "aws_secret_access_key",
        "server_side_encryption": "aws_server_side_encryption",
        "server_side_encryption_aws_kms_key_id": "aws_sse_kms_key_id",
        "server_side_encryption_customer_key": "aws_sse_customer_key_base64",
        "session_token": "aws_session_token aws_token token",
    },
    "gcs": {
        "bucket": "google_bucket google_bucket_name bucket_name",
        "credential": "google_service_account_key service_account_key",
        "credential_path": "google_application_credentials",
        "service_account": "google_service_account google_service_account_path "
        "service_account_path",
        "skip_signature": "google_skip_signature",
    },
    "azblob": {
        "account_key": "azure_storage_account_key azure_storage_access_key "
        "azure_storage_master_key access_key master_key",
        "account_name": "azure_storage_account_name",
        "container": "azure_container_name container_name",
        "endpoint": "azure_storage_endpoint azure_endpoint",
        "sas_token": "azure_storage_sas_key azure_storage_sas_token sas_key",
    },
}


class Uri:
    def __init__(self, text: str) -> None:
        self.text = text
        try:
            parts = urlsplit(text)
            _ = parts.port
        except ValueError:
            parts = urlsplit("")
        if not parts.scheme:
            raise InputError("the room's URI is malformed; write it like s3://bucket/path/to/room")
        self.scheme = parts.scheme
        self.is_local = self.scheme in ("file", "fs")
        self.host = parts.netloc.rpartition("@")[2].partition(":")[0]
        usual = {
            alias: option
            for option, aliases in _ALIASES.get(self.scheme, {}).items()
            for alias in aliases.split()
        }
        given = [
            (usual.get(key, key), value)
            for key, value in parse_qsl(parts.query, keep_blank_values=True)
        ]
        self.options = dict(given)
        self._contested = sorted({key for key, value in given if value != self.options[key]})
        path = parts.path.replace("\\", "/") if self.scheme == "file" else parts.path
        self.path = posixpath.normpath("/" + unquote(path).lstrip("/"))
        self.bucket = self.host or self.options.get("bucket") or self.options.get("container", "")
        root = self.path.strip("/") or self.options.get("root", "").strip("/")
        self.shown = f"{self.scheme}://{self.bucket}/{root}"
        self.secrets = [value for key, value in given if _SECRET.search(key.lower())]
        for address in (text, self.options.get("endpoint", "")):
            if login := re.match(r"(?:\w+://)?([^/?@]*)@", address):
                self.secrets.append(login[1])

    def directory(self) -> str:
        """Return the path that a file:// or fs:// URI names."""
        if self.host.lower() not in ("", "localhost"):
            raise InputError(
                f"a {self.scheme} URI has no host, but this one names {self.host!r}; "
                f"write {self.scheme}:///full/path, or a plain path"
            )
        self.check_options(("root", "atomic_write_dir"))
        path = self.options.get("root") or self.path
        if path == "/" or "\0" in path:
            raise InputError(f"the URI names no directory; write {self.scheme}:///full/path")
        return path[1:] if os.name == "nt" and re.match(r"/\w:", path) else path

    def check_options(self, known: Collection[str]) -> None:
        for key in self.options:
            if key not in known:
                from difflib import get_close_matches

                # What resembles no option may be the rest of a secret that has a raw & in it.
                like = get_close_matches(key.lower(), known, 1)
                named = like or (re.fullmatch("[a-z_]{1,20}", key) and self.options[key])
                raise InputError(
                    f"the room's URI has an unknown option{f' {key!r}' if named else ''}; "
                    + (f"did you mean {like[0]!r}?" if like else "remove it (write & as %26)")
                )
        for key in self._contested:
            raise InputError(f"the room's URI has two values for {key}, or its alias; keep one")

    def endpoint(self) -> str:
        """Return the host and port of a server other than the service's own, or ''."""
        address = self.options.get("endpoint", "")
        if self.scheme == "s3" and self.options.get("disable_config_load") != "true":
            for variable in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AWS_S3_ENDPOINT"):
                address = address or os.environ.get(variable, "")
        return re.split("[/?]", address.rpartition("://")[2].rpartition("@")[2])[0]
