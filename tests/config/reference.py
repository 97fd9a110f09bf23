"""Writes docs/reference/configuration.md from the config's types.

Run `python tests/config/reference.py` after changing a key.
"""

import json
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgspec

from paceline.config.build import Build
from paceline.config.commands import CommandTable
from paceline.config.hunt import HuntSettings
from paceline.config.models import ModelEntry
from paceline.config.notify import ForgeSettings, MailSettings, Notify
from paceline.config.repositories import Repository
from paceline.config.schema import Table, Written, find_doc, find_title, split_annotation
from paceline.config.settings import ConfigFile, Nightly
from paceline.config.site import PanelSource, Site

PAGE = Path(__file__).parents[2] / "docs/reference/configuration.md"

# Each part is Markdown, or a type whose keys are listed in its place.
PARTS = (
    """\
<!-- Written by tests/config/reference.py from the types in src/paceline/config. Edit those. -->

# Configuration

Paceline needs no configuration. Settings go in `paceline.toml` or, if there is no such file, under
`[tool.paceline]` in `pyproject.toml`. The project is the nearest folder, from the current one up,
that has either or has benchmarks.

```toml
threshold = "2%"
share = ["data"]

[env]
OMP_NUM_THREADS = 1

[thresholds]
"bench_io.*" = "10%"
"bench_net.train" = { peak_memory = "5%", accuracy = "0.5%" }
```

Keys may have any letter case, and `-` for `_`. An unknown key is an error. The file may be UTF-8,
UTF-16, UTF-32 or Windows-1252, with at most 1 MiB and 32 levels of nesting.

| type | how to write it |
| --- | --- |
| percentage | `"2%"`, or a fraction below 1, such as `0.02` |
| duration | `"90s"`, `"10m"`, `"1h30m"`, or a number of seconds |
| size | `"512MiB"` or `"8GB"` |
| path | Relative to the config, and inside the project |
| list | `["a", "b"]`. A single item needs no brackets. |

## Top level""",
    ConfigFile,
    """\
## `[commands.NAME]`

Each table declares a program as a benchmark, which gets `time`, `cpu_time` and `peak_memory`. With
`format` or `output`, it is judged on the results that it reports instead.

```toml
[commands.train]
run = "python main.py --epochs {epochs}"
params = { epochs = [1, 3] }
```""",
    CommandTable,
    """\
## `[[models]]`

Each table adds [a model of your own](../how-to/models.md), as `--model` does. Where the defaults
will do, `models = ["NAME"]` is enough. The flags for sizes override those of every table.

```toml
[[models]]
name = "distilbert/distilgpt2"
batch = 4
length = 128
```""",
    ModelEntry,
    """\
## `[repositories.PREFIX]`

Each table adds a suite that is kept in another repository. The table's name is the prefix of its
benchmarks, as in `vision.bench_resnet.forward`. Of that repository's own config, only `benchmarks`,
`asv` and `pytest` count. In a comparison, both sides use base's table.

```toml
[repositories.vision]
url = "https://git.example.invalid/vision/perf.git"
revision = "v1.4"
owner = ["Ada <ada@example.invalid>", "@example/vision"]
```""",
    Repository,
    """\
## `[build]`

Each side uses its own `[build]` table, or head's if it has none. The table overrides the build in
`asv.conf.json`, unless it has only `ignore_variables`.

```toml
[build]
command = "python -m pip wheel --no-deps --no-build-isolation -w {wheel_dir} ."
incremental = true
fetch = "./ci/download-wheel {commit} {wheel_dir}"
```""",
    Build,
    "## `[hunt]`",
    HuntSettings,
    """\
## `[inputs]`

These inputs replace a built-in operator's default ones. A list of sizes given for a tensor is its
shape. Each entry is a case, whose param `inputs` is the entry's `name`: up to 60 letters, digits and
`_.+-`. Without a name it is `given-` and a digest of the entry, so that any edit starts a new series.
Adding or changing a name starts one too.

```toml
[inputs]
"torch.ops.conv2d" = [{ name = "stem", input = [8, 3, 224, 224], weight = [64, 3, 7, 7], stride = [2, 2] }]
"torch.ops.embedding" = [{ weight = [50000, 768], indices = { shape = [512], below = 50000 } }]
"torch.ops.relu" = [{ input = { shape = [8, 64, 56, 56], memory_format = "channels_last" } }]
```

A tensor may also be a table, here and in `run_performance_test`:

| key | meaning |
| --- | --- |
| `shape` | The sizes. It is required. |
| `dtype` | Such as `float16`. The default is that of the operator's usual input. |
| `below` | The tensor holds integers from 0 up to this bound, as indices do. |
| `domain` | The values of a floating-point tensor: `signed`, `unit` (0.1 to 0.9), `above` (1.1 to 3), `sorted`, `probabilities`, `logs` (of probabilities), `definite` or `lower` (a positive definite matrix, or its lower triangle). |
| `memory_format` | `contiguous_format`, `channels_last` or `channels_last_3d`. As in PyTorch, the shape still has the channels second. |
| `strides` | One for each dimension, counted in elements, also for NumPy. `[1, 64]` makes a 64 × 64 matrix column-major, and 0 broadcasts a dimension. Dimensions may not otherwise overlap. |
| `strided` | `true` takes every second element of a tensor that is twice as wide. |

Give at most one of `below` and `domain`, and at most one of the last three keys. PyTorch and NumPy
honour every layout. The other frameworks take only dense row-major tensors, so for them any other
layout is an error. So are an unknown key, and inputs that the operator refuses.

## `[nightly]`

The flags `--budget`, `--commits` and `--site` of `paceline nightly` override these keys.""",
    Nightly,
    """\
## `[notify]`

A channel is turned on by its table, even an empty one, or by `true`. Secrets come only from the
environment, and a token there sends nothing unless its channel is on.

```toml
[notify]
max_age = "180d"

[notify.github]
post = ["comment", "status"]

[notify.mail]
host = "smtp.example.invalid"
from = "paceline@example.invalid"
to = ["perf@example.invalid"]

[notify.slack]
[notify.webhook]
```""",
    Notify,
    """\
### `[notify.github]` and `[notify.gitlab]`

`repository` and `api_url` stand in for `GITHUB_REPOSITORY` and `GITHUB_API_URL`, or for
`CI_PROJECT_ID` and `CI_API_V4_URL`.""",
    ForgeSettings,
    "### `[notify.mail]`",
    MailSettings,
    """\
## `[site]`

```toml
[site]
url = "https://example.github.io/net/"
title = "Net"
panels = ["charts/memory.json", { spec = "charts/gemm.json", cases = ["gemm", "matmul"] }]
```""",
    Site,
    "A panel that is written as a table has these keys:",
    PanelSource,
)


def describe_type(annotation):
    """Return how a value of this type is written, such as "path or table"."""
    base, metadata = split_annotation(annotation)
    origin, arguments = get_origin(base), get_args(base)
    if title := find_title(annotation):
        return title.removeprefix("a ").removesuffix(" in quotes").replace(" or a ", " or ")
    for written in (each for each in metadata if isinstance(each, Written)):
        if written.annotation is not Any:
            return describe_type(written.annotation)
    if origin in (Union, UnionType):
        return " or ".join(describe_type(each) for each in arguments if each is not NoneType)
    if origin is Literal:
        return ", ".join(f'`"{each}"`' for each in arguments)
    if origin is tuple:
        return f"list ({describe_type(arguments[0])})"
    return (
        "table"
        if origin is dict or issubclass(base, Table)
        else {bool: "boolean", str: "text"}[base]
    )


def describe_default(field):
    """Return a key's default as it would be written in the file, or else in words."""
    if words := find_doc(field.type)["default"]:
        return words
    if field.required:
        return "required"
    value, type_name = field.default, describe_type(field.type)
    if isinstance(value, Table):
        return "see below"
    if value in (msgspec.NODEFAULT, None, (), ""):
        return "none"
    if type_name == "percentage":
        value = f"{100 * value:g}%"
    elif type_name == "duration":
        value = f"{value / 3600:g}h" if value >= 3600 else f"{value / 60:g}m"
    return f"`{json.dumps(value)}`"


def render_keys(table_type):
    """Return a Markdown table with a row for each key."""
    rows = [
        f"| `{field.encode_name}` | {describe_type(field.type)} | {describe_default(field)} "
        f"| {find_doc(field.type)['description']} |"
        for field in msgspec.structs.fields(table_type)
    ]
    return "\n".join(["| key | type | default | meaning |", "| --- | --- | --- | --- |", *rows])


def render_page():
    parts = (part if isinstance(part, str) else render_keys(part) for part in PARTS)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
