"""A store in an S3 bucket, through fsspec. It takes AWS's usual settings."""

import importlib.util
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from paceline.model.errors import UsageError
from paceline.store.backend import Listing, StoreError
from paceline.store.files import FOLDERS, MAX_STORED_BYTES, BadFile, identity_of, is_record

_AT_ONCE = 32
_CLIENT = {"connect_timeout": 10, "read_timeout": 60, "retries": {"max_attempts": 2}}

T = TypeVar("T")


class Bucket:
    def __init__(self, path: str) -> None:
        """`path` is `BUCKET/PREFIX`."""
        if importlib.util.find_spec("s3fs") is None:
            raise UsageError("an S3 store needs s3fs; install Paceline with its `s3` extra")
        self._path = path
        endpoints = (os.environ.get(f"AWS_ENDPOINT_URL{end}") for end in ("_S3", ""))
        self.identity = identity_of("s3", path, *endpoints)
        self._system: Any = None
        self._sizes: dict[str, int] = {}

    def list(self) -> Listing:
        tops = [f"{self._path}/{top}" for top in FOLDERS]
        each = self._ask(lambda s3: [s3.find(top, detail=True) for top in tops])
        found = {key: facts for below in each for key, facts in below.items()}
        bucket, _, prefix = self._path.partition("/")
        # A search does not tell an empty prefix from a bucket that is missing or forbidden.
        if not found:
            self._ask(
                lambda s3: s3.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=1)
            )
        named = {key.removeprefix(f"{self._path}/"): facts for key, facts in found.items()}
        self._sizes = {name: facts["size"] for name, facts in named.items()}
        return {name: str(facts.get("ETag")) for name, facts in named.items() if is_record(name)}

    def read(self, names: Collection[str]) -> Iterator[tuple[str, bytes | BadFile]]:
        wanted = [*names]
        for start in range(0, len(wanted), _AT_ONCE):
            yield from self._read_together(wanted[start : start + _AT_ONCE])

    def _read_together(self, names: Collection[str]) -> Iterator[tuple[str, bytes | BadFile]]:
        small = [name for name in names if self._sizes[name] <= MAX_STORED_BYTES]
        keys, whole = [f"{self._path}/{name}" for name in small], [None] * len(small)
        contents = self._ask(lambda s3: s3.cat_ranges(keys, whole, whole, on_error="raise"))
        fetched = dict(zip(small, contents, strict=True))
        for name in names:
            content = fetched.get(name, BadFile("it is larger than 95 MiB"))
            if not isinstance(content, bytes | BadFile):
                raise StoreError(f"{name}: {content}")
            yield name, content

    def write(self, files: Mapping[str, bytes]) -> None:
        keyed = {f"{self._path}/{name}": content for name, content in files.items()}
        self._ask(lambda s3: s3.pipe(keyed, batch_size=_AT_ONCE))

    def _ask(self, request: Callable[[Any], T]) -> T:
        try:
            try:
                return request(self._system or self._connect(anonymous=False))
            except Exception as error:
                if type(error).__name__ != "NoCredentialsError":
                    raise
            # A contributor can read a public bucket with no account.
            try:
                return request(self._connect(anonymous=True))
            except PermissionError:
                raise StoreError("access denied, and no AWS credentials were found") from None
        except StoreError:
            raise
        except Exception as error:  # the client library has no one base class
            raise StoreError(str(error) or type(error).__name__) from None

    def _connect(self, anonymous: bool) -> Any:
        import fsspec

        self._system = fsspec.filesystem(
            "s3",
            anon=anonymous,
            use_listings_cache=False,
            skip_instance_cache=True,
            config_kwargs=dict(_CLIENT),
        )
        return self._system
