"""The config's `[[models]]`: the user's own models, as `--model` names them."""

from typing import Annotated, Any

from msgspec import Meta, structs

from paceline.config.schema import Count, Table, Text, Tier, Written, doc
from paceline.model.own_models import ModelSpec, parse_shapes


class ModelEntry(Table, frozen=True):
    """One model, with the sizes of its inputs."""

    name: Annotated[
        Text,
        doc(
            "A Hugging Face name, which may end in `@REVISION`, a folder, an ONNX file, or "
            "`module:function`.",
            example='"distilbert/distilgpt2"',
        ),
    ]
    batch: Annotated[Count | None, doc("The number of inputs in one call.", "`1`")] = None
    length: Annotated[
        Count | None,
        doc("The tokens of a text, or the samples of a sound.", "`64` tokens or `16000` samples"),
    ] = None
    new_tokens: Annotated[
        Annotated[int, Meta(title="a whole number", ge=0, lt=10**9)] | None,
        doc("The number of tokens to generate. With 0, only a forward pass is timed.", "`16`"),
    ] = None
    shapes: Annotated[
        dict[str, tuple[int, ...]],
        Written(dict[str, tuple[Any, ...]], lambda table: parse_shapes(_as_text(table))),
        doc("The shapes of inputs by name, such as `{ pixel_values = [8, 3, 224, 224] }`."),
    ] = {}
    trust_remote_code: Annotated[
        bool, doc("Whether to run Python code that comes with the model's files.")
    ] = False
    tier: Annotated[Tier, doc("The first tier that measures it.")] = "pr"


def _as_text(shapes: dict[str, tuple[Any, ...]]) -> dict[str, str]:
    """Write each shape as `--shape` takes it, whether it was a list or already such a text."""
    return {name: "x".join(map(str, sizes)) for name, sizes in shapes.items()}


def make_model_spec(entry: ModelEntry | str) -> ModelSpec:
    """Return the model that a table describes, or that a name alone does."""
    return ModelSpec(entry) if isinstance(entry, str) else ModelSpec(**structs.asdict(entry))
