"""llama.cpp's llama-bench, in each of its outputs: Markdown, CSV, JSON, JSON Lines and SQL."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from paceline.formats.dates import parse_date
from paceline.formats.embedded_tables import has_header, parse_number, read_rows_under
from paceline.formats.format import Format, convert_json, detect_in_documents, first_item, has_keys
from paceline.formats.quantities import parse_param_cell
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.formats.tool_fields import Settings, add_distinguishing_params
from paceline.model.errors import UsageError
from paceline.model.runs import Environment

_SHORT_NAMES = {
    "ngl": "n_gpu_layers",
    "threads": "n_threads",
    "sm": "split_mode",
    "fa": "flash_attn",
    "nkvo": "no_kv_offload",
    "mmap": "use_mmap",
    "embd": "embeddings",
    "dev": "devices",
    "ts": "tensor_split",
    "ot": "tensor_buft_overrides",
    "nopo": "no_op_offload",
    "model": "model_type",
    "backend": "backends",
}
# The table leaves out a setting that has its default, so every output does here.
_DEFAULTS = {
    "n_batch": 2048,
    "n_ubatch": 512,
    "type_k": "f16",
    "type_v": "f16",
    "n_gpu_layers": 99,
    "n_cpu_moe": 0,
    "split_mode": "layer",
    "main_gpu": 0,
    "no_kv_offload": 0,
    "flash_attn": 0,
    "use_mmap": 1,
    "embeddings": 0,
    "no_op_offload": 0,
    "tensor_split": "0.00",
    "devices": "auto",
    "tensor_buft_overrides": "none",
}
_OLD_BACKENDS = {"cuda": "CUDA", "vulkan": "Vulkan", "metal": "Metal", "sycl": "SYCL"}
_NOT_SETTINGS = re.compile(r"build_\w+|test_time|(avg|stddev|samples)_[nt]s|t/s|[cg]pu_info")
_INSERT = re.compile(r"^INSERT INTO (?:llama_bench|test) \((?=.*\bavg_ts\b)([\w, ]*)\) *(.*)")


class _Test(NamedTuple):
    """One row of any of the outputs, with its samples in tokens a second."""

    line: int
    fields: dict[str, Any]
    rates: tuple[float, ...]


def _normalize_setting(value: Any) -> Any:
    """Return a setting's value in the same form for every output. JSON has true for their 1."""
    return int(value) if isinstance(value, bool) else parse_param_cell(value)


def _identify(test: _Test) -> tuple[str, Settings, Settings]:
    """Return a test's model, the params that name its case, and its other settings."""
    others = {
        k: _normalize_setting(v) for k, v in test.fields.items() if not _NOT_SETTINGS.fullmatch(k)
    }
    prompt, generated, depth = (others.pop(key, 0) for key in ("n_prompt", "n_gen", "n_depth"))
    kind = "+".join([f"pp{prompt}"] * bool(prompt) + [f"tg{generated}"] * bool(generated))
    kind = str(others.pop("test", kind + f" @ d{depth}" * bool(depth)))
    old = (name for key, name in _OLD_BACKENDS.items() if others.get(key))
    backend = others.pop("backends", None) or next(old, "CPU")
    params = {"test": re.sub(r"(pp|tg) ", r"\1", kind), "backend": backend}
    if re.search("CPU|BLAS", str(backend)):
        others.pop("n_gpu_layers", None)
        params |= {"n_threads": others.pop("n_threads")} if "n_threads" in others else {}
    for key, default in _DEFAULTS.items():
        if (value := others.pop(key, default)) != default:
            params[key] = value
    return str(others.pop("model_type", "")), params, others


def _read_origin(test: _Test) -> Origin:
    """Return the commit, date, processor and GPU that a test gives."""
    commit, processor, devices, moment = (
        str(test.fields.get(key) or "")
        for key in ("build_commit", "cpu_info", "gpu_info", "test_time")
    )
    measured = None
    with contextlib.suppress(UsageError):
        measured = parse_date(moment)
    return Origin(
        commit=commit if re.fullmatch(r"[0-9a-f]{7,40}", commit) else "",
        measured=measured,
        environment=Environment(processor=processor, devices=(devices,) if devices else ()),
    )


def _make_reader(
    tests_in: Callable[[Source], Iterator[_Test]],
) -> Callable[[Source], Iterator[Result]]:
    """Make a format's `read` function from a function that finds the tests in one output."""

    def read(source: Source) -> Iterator[Result]:
        tests = list(tests_in(source))
        for test in (test for test in tests if not test.fields.get("model_type")):
            raise FormatError("the test has no model", test.line)
        identities = [*map(_identify, tests)]
        origins: dict[object, Origin] = {}
        for test, (model, _, _), params in zip(
            tests, identities, add_distinguishing_params(identities), strict=True
        ):
            own = _read_origin(test)
            key = own.commit, own.environment.processor, own.environment.devices
            origin = origins.setdefault(key, own)
            yield Result(model, "tokens_per_second", test.rates, "1/s", params, "higher", origin)

    return read


def _is_test(document: Any) -> bool:
    """Return whether the JSON is one of llama-bench's tests, or a list of them."""
    return has_keys(first_item(document) or document, "model_type", "n_gen", "avg_ts")


def _from_json(source: Source) -> Iterator[_Test]:
    """Yield the tests in the JSON or JSON Lines output."""
    for line, document in source.documents():
        for fields in document if isinstance(document, list) else [document]:
            if _is_test(fields):
                rates = fields.get("samples_ts") or [fields["avg_ts"]]
                try:
                    yield _Test(line, fields, convert_json(rates, tuple[float, ...], "samples_ts"))
                except FormatError as error:
                    raise FormatError(error, line) from None


def _from_csv(source: Source) -> Iterator[_Test]:
    """Yield the tests in the CSV output."""
    for row in read_rows_under(source, "avg_ts", "model_type"):
        if rate := row.number("avg_ts"):
            yield _Test(row.line, row.cells, (rate,))


def _from_markdown(source: Source) -> Iterator[_Test]:
    """Yield the tests in the Markdown output, each with the commit printed below its table."""
    builds = [
        (line, found[1])
        for line, text in source.lines()
        if (found := re.match(r"\s*build: (\w+) \(", text))
    ][::-1]
    for row in read_rows_under(source, "t/s", "model", "test"):
        while builds and builds[-1][0] < row.line:  # each table is followed by its own
            builds.pop()
        fields = {_SHORT_NAMES.get(name, name): cell for name, cell in row.cells.items()}
        if rate := row.number("t/s"):
            yield _Test(row.line, {**fields, "build_commit": builds and builds[-1][1]}, (rate,))


def _from_sql(source: Source) -> Iterator[_Test]:
    """Yield the tests in the SQL output's INSERT statements."""
    for line, text in source.lines():
        if text.startswith("INSERT"):
            found = _INSERT.match(text)
            names = found[1].replace(" ", "").split(",") if found else []
            values = found[2].removeprefix("VALUES ('").split("', '") if found else []
            if not text.endswith("');") or not names or len(names) != len(values):
                raise FormatError("the statement is cut short, or not llama-bench's", line)
            values[-1] = values[-1].removesuffix("');")
            fields = dict(zip(names, values, strict=True))
            yield _Test(line, fields, (parse_number(fields["avg_ts"], line),))


_NAME = "llama-bench"
FORMATS = (
    Format(_NAME, detect_in_documents(_is_test), _make_reader(_from_json)),
    Format(_NAME, lambda s: s.has(_INSERT.pattern), _make_reader(_from_sql), log=True),
    Format(
        _NAME,
        lambda s: has_header(s, "avg_ts", "model_type", "n_gen"),
        _make_reader(_from_csv),
        log=True,
    ),
    Format(
        _NAME,
        lambda s: has_header(s, "t/s", "model", "test"),
        _make_reader(_from_markdown),
        log=True,
    ),
)
