"""Encodes runs and annotations as the store's files, names them, and decodes and checks them."""

import codecs
import functools
import gzip
import hashlib
import io
import re
import zlib
from typing import Any, NamedTuple, TypeVar

import msgspec

from paceline.model.errors import UsageError
from paceline.model.runs import FORMAT, Annotation, Run, Thresholds
from paceline.model.texts import is_deeper_than

RUNS, ANNOTATIONS = "runs", "annotations"
FOLDERS = (RUNS, ANNOTATIONS)
MAX_STORED_BYTES = 95 * 2**20  # GitHub refuses a file above 100 MiB
MAX_JSON_BYTES = 256 * 2**20
MAX_PARAMS_DEPTH = 10
FULL_HASH = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"

_FILE_NAME = re.compile(
    rf"\w+/[0-9a-f]{{2}}/([0-9a-f]{{32}})(?:-({FULL_HASH}|none))?\.json(?:\.gz)?"
)
GZIP_MAGIC = b"\x1f\x8b"

T = TypeVar("T", bound=Run | Annotation)


class BadFileError(Exception):
    """A file of the store cannot be used. `newer` means that it needs a newer Paceline."""

    def __init__(self, problem: str, newer: bool = False) -> None:
        super().__init__(problem)
        self.newer = newer


class PackedRecord(NamedTuple):
    """A run or an annotation as a file that is ready to store."""

    id: str
    name: str
    content: bytes


class _Versioned(msgspec.Struct):
    """The one field that every format of the store's files has."""

    format: int


def content_id(document: bytes) -> str:
    """Return the id of a run or an annotation, which is a hash of its JSON."""
    return hashlib.sha256(document).hexdigest()[:32]


def stable_hash(*place: object) -> str:
    """Return a stable hash of some values, such as the parts of a store's address."""
    return content_id(ascii(place).encode())


def is_record(name: str) -> bool:
    """Return whether a path in the store is a run or an annotation.

    Anything else, such as a README or a file that is still being written, is ignored.
    """
    parts = name.split("/")
    visible = all(part and not part.startswith(".") and "\\" not in part for part in parts)
    return parts[0] in FOLDERS and name.endswith((".json", ".json.gz")) and visible


def is_run(name: str) -> bool:
    """Return whether a path in the store is that of a run."""
    return name.startswith(f"{RUNS}/")


def id_from_name(name: str) -> str | None:
    """Return the id in a file's name, or None if it is not named in Paceline's way."""
    found = _FILE_NAME.fullmatch(name)
    return found[1] if found else None


def commit_from_name(name: str) -> str | None:
    """Return the commit's hash in a run's file name.

    That is `none` for a run without a full hash. Return None if the name does not say.
    """
    found = _FILE_NAME.fullmatch(name)
    return found[2] if found else None


def full_hash(commit: str | None) -> str | None:
    """Return `commit` if it is a full git hash, and otherwise None."""
    return commit if commit and re.fullmatch(FULL_HASH, commit) else None


def commit_tag(commit: str | None) -> str:
    """Return what a run's file name says for its commit: the full hash, or `none`."""
    return full_hash(commit) or "none"


def pack(record: Run | Annotation) -> PackedRecord:
    """Encode a run or an annotation as a file of the store.

    Raise `UsageError` if readers would reject it, so that it is not reported as stored and then
    lost.
    """
    document = msgspec.json.encode(record)
    try:
        return pack_document(document, parse(document, type(record)))
    except BadFileError as problem:
        raise UsageError(f"this cannot be stored: {problem}") from None


def pack_document(
    document: bytes, record: Run | Annotation, compression_level: int = 9
) -> PackedRecord:
    """Compress a record's JSON, and name the file by its content.

    A run's name also has its commit, so that a reader can choose runs without fetching them.
    """
    record_id = content_id(document)
    content = gzip.compress(document, compression_level, mtime=0)
    if len(document) > MAX_JSON_BYTES or len(content) > MAX_STORED_BYTES:
        raise UsageError("a run may hold 256 MiB of JSON, and 95 MiB compressed; split it")
    if isinstance(record, Run):
        name = f"{RUNS}/{record_id[:2]}/{record_id}-{commit_tag(record.commit_hash)}"
    else:
        name = f"{ANNOTATIONS}/{record_id[:2]}/{record_id}"
    return PackedRecord(record_id, f"{name}.json.gz", content)


def unpack(name: str, content: bytes | BadFileError, kind: type[T]) -> tuple[str, T]:
    """Return the id and the record in a file of the store, or raise `BadFileError`."""
    if isinstance(content, BadFileError):
        raise content
    document = decompress_document(content)
    record, record_id = parse(document, kind), content_id(document)
    if id_from_name(name) not in (None, record_id):
        raise BadFileError(
            "it was changed after it was stored: its content does not match its name"
        )
    return record_id, record


def decompress_document(content: bytes) -> bytes:
    """Return the JSON in a file's content, decompressed if need be, or raise `BadFileError`."""
    if len(content) > MAX_STORED_BYTES:
        raise BadFileError("it is larger than 95 MiB")
    if content.startswith(GZIP_MAGIC):
        try:
            content = _decompress(content)
        except (OSError, EOFError, zlib.error):
            raise BadFileError("it is cut short or corrupt") from None
    if len(content) > MAX_JSON_BYTES:
        raise BadFileError("it unpacks to more than 256 MiB")
    return content


def _decompress(content: bytes) -> bytes:
    """Decompress gzip data, stopping just past the size limit.

    `GzipFile` would allocate that much first, so it reads only unusual files, such as those with
    several members.
    """
    stream = zlib.decompressobj(wbits=31)
    document = stream.decompress(content, MAX_JSON_BYTES + 1)
    if len(document) > MAX_JSON_BYTES or (stream.eof and not stream.unused_data):
        return document
    return gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_JSON_BYTES + 1)


def has_format_field(document: bytes) -> bool:
    """Return whether JSON has a `format` field, as a store's file has and `run --json` has not."""
    try:
        msgspec.json.decode(document.removeprefix(codecs.BOM_UTF8), type=_Versioned)
    except (ValueError, RecursionError):
        return False
    return True


def parse(document: bytes, kind: type[T]) -> T:
    """Decode and check the JSON of a run or an annotation, or raise `BadFileError`."""
    document = document.removeprefix(codecs.BOM_UTF8)
    try:
        try:
            record = msgspec.json.decode(document, type=kind)
        except msgspec.ValidationError:
            version = msgspec.json.decode(document, type=_Versioned).format
            if version > FORMAT:
                raise BadFileError(
                    f"it has format {version}; upgrade Paceline", newer=True
                ) from None
            raise
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadFileError(str(error)[:200] if document else "it is empty") from None
    except RecursionError:
        raise BadFileError("it is nested too deep") from None
    if isinstance(record, Run):
        if not all(1 < date.year < 9999 for date in (record.measured, record.date)):
            raise BadFileError("a date in it is out of range")
        # The index leaves params unread until it meets new ones, and checks them then.
        cases: list[Any] = [*record.points] if kind is Run else []
        cases += [*record.failures, *record.skipped]
        for params in set(map(msgspec.json.encode, (case.params for case in cases))):
            parse_params(params)
    return record


def parse_params(document: bytes) -> dict[str, Any]:
    """Decode a point's params; raise `BadFileError` if they are invalid or nested too deeply."""
    try:
        params = msgspec.json.decode(document, type=dict[str, Any])
        if not is_deeper_than(params, MAX_PARAMS_DEPTH):
            return params
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadFileError(f"a point's params are wrong: {error}") from None
    except RecursionError:
        pass
    raise BadFileError(f"its params are nested more than {MAX_PARAMS_DEPTH} deep")


@functools.lru_cache(maxsize=256)
def parse_thresholds(document: bytes) -> Thresholds:
    """Decode a point's thresholds; raise `BadFileError` if they are invalid."""
    try:
        return msgspec.json.decode(document, type=Thresholds)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadFileError(f"a point's thresholds are wrong: {error}") from None
