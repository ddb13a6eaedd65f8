"""Opens an S3 bucket with the same AWS_* variables and profiles as polars takes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib.util import find_spec
from typing import IO, Any

from streamsplit.errors import EngineError, first_line

# S3 answers 503 when it is asked too fast, and expects the caller to wait and ask again.
_RETRIES = {
    "max_retries": 12,
    "retry_timeout": timedelta(seconds=15),
    "backoff": {
        "init_backoff": timedelta(seconds=0.4),
        "max_backoff": timedelta(seconds=2),
        "base": 2,
    },
}
_LEAST_PART = 5 << 20
_MOST_PARTS = 10_000


def is_s3(path: object) -> bool:
    return isinstance(path, str) and path.startswith("s3://")


def has_keys_in_environment() -> bool:
    """Tells whether AWS keys are set. Then no boto3 is needed, which is slow to import."""
    return "AWS_ACCESS_KEY_ID" in os.environ


def open_bucket(name: str, uploads: bool = False) -> Any:
    from obstore.store import S3Store

    # The usual limit is 30 s for a whole body. A reply that stalls is still cut off, but no reply
    # is due while a body is being sent.
    client: dict[str, Any] = {"timeout": "1h"} | ({} if uploads else {"read_timeout": "30s"})
    options: dict[str, Any] = {"retry_config": _RETRIES, "client_options": client}
    if not has_keys_in_environment() and find_spec("boto3"):
        from obstore.auth.boto3 import Boto3CredentialProvider

        options["credential_provider"] = Boto3CredentialProvider()
    if os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://"):
        client["allow_http"] = True
    return S3Store(name, **options)


@contextmanager
def _object(url: str, doing: str) -> Iterator[tuple[Any, str]]:
    from obstore.exceptions import BaseError

    bucket, _, key = url.removeprefix("s3://").partition("/")
    try:
        yield open_bucket(bucket, uploads=doing == "write"), key
    except (BaseError, OSError, ValueError) as error:
        raise EngineError(f"cannot {doing} {url}: {first_line(error)}") from error


def upload(url: str, file: IO[bytes]) -> None:
    """Uploads a file to S3, which shows an object only once all of it has come."""
    with _object(url, "write") as (bucket, key):
        size = os.fstat(file.fileno()).st_size
        bucket.put(key, file, chunk_size=max(_LEAST_PART, size // _MOST_PARTS + 1))


def download(url: str) -> bytes:
    with _object(url, "read") as (bucket, key):
        return bytes(bucket.get(key).bytes())
