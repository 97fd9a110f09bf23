"""Makes up the inputs of a transformers model, and its call: a forward pass, or generation."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Callable

import torch
import transformers

from paceline.suites.framework import Call, Unavailable
from paceline.suites.generation import Generation, seeded_tokens
from paceline.suites.own_models import torch_modules
from paceline.suites.own_models.model import (
    DEFAULT_LENGTH,
    DEFAULT_NEW_TOKENS,
    DEFAULT_SAMPLES,
    Loaded,
    OwnModel,
    TorchModel,
    shape_params,
)

_IMAGE_SIDE, _FRAMES = 224, 100
_CERTAIN = 1e9  # a score that no other token can beat
_PARTS = ("text_config", "decoder", "vision_config", "encoder", "audio_config")


def prepare(module: Any, own: OwnModel, given: TorchModel | None = None) -> Loaded:
    """Return the module's call, which generates if it can and the user has not asked otherwise.

    Its inputs are made up, unless the user's function has `given` them by keyword.
    """
    new_tokens = own.spec["new_tokens"]
    if not module.can_generate():
        own.refuse(["new_tokens"], "which does not generate")
        new_tokens = 0
    elif new_tokens is None:
        new_tokens = min(DEFAULT_NEW_TOKENS, _most_tokens(module.config) // 2)
    if given is None:
        shapes = _input_shapes(module, own, new_tokens)
        inputs = _make_inputs(module, shapes, own)
    else:
        inputs = given.kwargs
        tensors = {name: each for name, each in inputs.items() if getattr(each, "shape", None)}
        shapes = {name: each.shape for name, each in tensors.items() if not name.endswith("mask")}
    first = next(iter(shapes.values()))
    params = {"batch": first[0], **shape_params(shapes)}
    for name in ("input_ids", "input_values"):
        if len(shapes.get(name, ())) == 2:
            del params[name]
            params["length"] = shapes[name][1]
    if new_tokens:
        params["new_tokens"] = new_tokens
        call: Call = _generation(module, inputs, new_tokens, own.ctx)
    else:
        model = given or forward_pass(module, own)
        call = torch_modules.inference_call(model, own.ctx, _main_outputs)
    return Loaded(call, {**params, "dtype": _dtype_of(module)}, is_torch=True)


def forward_pass(module: Any, own: OwnModel) -> TorchModel:
    """Return the module with the inputs of one forward pass."""
    inputs = _make_inputs(module, _input_shapes(module, own, 0), own)
    config, accepted = module.config, inspect.signature(module.forward).parameters
    is_classifier = any(word in type(module).__name__ for word in ("Classification", "Answering"))
    if "decoder_input_ids" in accepted and config.is_encoder_decoder and not is_classifier:
        start = [[_setting(config, "decoder_start_token_id") or 0]]
        rows = len(next(iter(inputs.values())))
        inputs.setdefault("decoder_input_ids", torch.tensor(start * rows, device=own.ctx))
    return TorchModel(module, (), inputs)


def _dtype_of(module: Any) -> str:
    return str(module.dtype).rpartition(".")[2]


def _main_outputs(outputs: Any) -> Any:
    """Return the first tensor of a model's outputs. The rest, such as caches, vary by release."""
    values = outputs.values() if isinstance(outputs, Mapping) else outputs
    if isinstance(outputs, torch.Tensor):
        return outputs
    return next((each for each in values if isinstance(each, torch.Tensor)), outputs)


def _setting(config: Any, *names: str) -> Any:
    """Return the first of these settings that a model has, in its config or in that of a part."""
    configs = [config, *(getattr(config, part, None) for part in _PARTS)]
    found = (getattr(each, name, None) for name in names for each in configs)
    return next((each for each in found if each is not None), None)


def _most_tokens(config: Any) -> int:
    """Return the longest sequence that the model has positions for."""
    most = _setting(config, "max_position_embeddings", "max_target_positions")
    return most if isinstance(most, int) and most > 0 else 2**31


def _input_shapes(module: Any, own: OwnModel, new_tokens: int) -> dict[str, Sequence[int]]:
    """Return the shape of each input that the model needs, and of those that the user named."""
    config, spec = module.config, own.spec
    accepted = inspect.signature(module.forward).parameters
    own.check_shape_names([name for name in accepted if name != "kwargs"])
    names = [module.main_input_name]
    has_towers = hasattr(config, "text_config") and hasattr(config, "vision_config")
    if has_towers and not module.can_generate():  # it compares a text with an image
        names = ["input_ids", "pixel_values"]
    if not {"input_ids", "input_values"} & set(names):
        own.refuse(["length"], f"whose input is {names[0]}; set its size with --shape")
    generated = 0 if config.is_encoder_decoder else new_tokens
    most = _most_tokens(config)
    batch = spec["batch"] or next((shape[0] for shape in spec["shapes"].values() if shape), 1)
    shapes = {
        name: spec["shapes"].get(name)
        or (batch, *_usual_sizes(config, name, own, most - generated))
        for name in dict.fromkeys([*names, *spec["shapes"]])
    }
    needed = max(shapes.get("input_ids", [0])[-1] + generated, new_tokens)
    if needed > most:
        raise Unavailable(
            f"{spec['name']} has positions for {most} tokens, but {needed} are asked for; "
            "lower --length or --new-tokens"
        )
    return shapes


def _usual_sizes(config: Any, name: str, own: OwnModel, most_tokens: int) -> Sequence[int]:
    """Return the sizes of one item of the input `name`, from the user's length and the config."""
    length = own.spec["length"]
    if name == "input_ids":
        return [length or max(1, min(DEFAULT_LENGTH, most_tokens))]
    if name == "input_values" and not _setting(config, "num_mel_bins"):
        return [length or DEFAULT_SAMPLES]
    if name == "pixel_values":
        side = _setting(config, "image_size") or _IMAGE_SIDE
        frames = [config.num_frames] if getattr(config, "num_frames", None) else []
        sides = [side, side] if isinstance(side, int) else list(side)
        return [*frames, _setting(config, "num_channels") or 3, *sides]
    if name == "input_features" and (bins := _setting(config, "num_mel_bins")):
        return [bins, 2 * (_setting(config, "max_source_positions") or _FRAMES)]
    raise Unavailable(
        f"cannot tell the shape of the input {name} of {own.spec['name']}; give it with "
        f"--shape {name}=SIZExSIZE"
    )


def _ordinary_tokens(config: Any, rows: int, count: int, seed: int) -> list[list[int]]:
    """Return seeded tokens from the middle of the vocabulary, whose ends hold the special ones."""
    size = _setting(config, "vocab_size")
    ends = _setting(config, "eos_token_id")
    special = {*(ends if isinstance(ends, list) else [ends]), _setting(config, "pad_token_id")}
    plain = next(token for token in range(size // 4, size) if token not in special)
    tokens = seeded_tokens(rows, count, 3 * size // 4, seed, least=size // 4)
    return [[plain if token in special else token for token in row] for row in tokens]


def _make_inputs(module: Any, shapes: Mapping[str, Sequence[int]], own: OwnModel) -> dict[str, Any]:
    """Make seeded tensors of these shapes: tokens, masks that hide nothing, and floats."""
    config, inputs = module.config, {}
    for seed, (name, shape) in enumerate(shapes.items()):
        if name.endswith("input_ids"):
            count = torch.Size(shape).numel()
            tensor = torch.tensor(_ordinary_tokens(config, 1, count, seed)).view(*shape)
            end = _setting(config, "eos_token_id")
            if config.is_encoder_decoder and isinstance(end, int):  # their classifiers look for it
                tensor[..., -1] = end
        elif name.endswith(("mask", "_ids")):
            tensor = torch.full(tuple(shape), int(name.endswith("mask")))
        else:
            tensor = torch_modules.seeded_floats(shape, seed, own.ctx, _dtype_of(module))
        inputs[name] = tensor.to(own.ctx)
    if "input_ids" in inputs and "attention_mask" in inspect.signature(module.forward).parameters:
        inputs.setdefault("attention_mask", torch.ones_like(inputs["input_ids"]))
    return inputs


class _ForcedTokens:
    """A logits processor that notes when each token is ready, and makes it a given one.

    Left to choose, two sides could part at a near tie, and then stop or route differently. What
    they would have chosen is compared through the scores of the first and the last token.
    """

    def __init__(self, forced: Any, on_token: Callable[[], None], ctx: str) -> None:
        self._forced, self._on_token, self._ctx = forced, on_token, ctx
        self._step = 0
        self.scores: dict[str, Any] = {}

    def __call__(self, _: Any, scores: Any) -> Any:
        torch_modules.wait_for(self._ctx)
        self._on_token()
        step, self._step = self._step, self._step + 1
        if step in (0, self._forced.shape[1] - 1):
            self.scores["last_scores" if step else "first_scores"] = scores
        return scores.scatter(1, self._forced[:, step : step + 1], _CERTAIN)


def _generation(module: Any, inputs: dict[str, Any], new_tokens: int, ctx: str) -> Generation:
    """Return a call of the model's own `generate`, which is greedy whatever its settings say."""
    rows = len(next(iter(inputs.values())))
    forced = torch.tensor(_ordinary_tokens(module.config, rows, new_tokens, 99), device=ctx)
    settings: dict[str, Any] = {"do_sample": False, "num_beams": 1, "num_return_sequences": 1}
    settings["use_cache"] = getattr(module.generation_config, "use_cache", None) is not False
    if getattr(module.generation_config, "lang_to_id", None):  # or a pass would detect it first
        settings["language"] = min(module.generation_config.lang_to_id)

    def generate(tokens: int, on_token: Callable[[], None]) -> Any:
        processor = _ForcedTokens(forced[:, :tokens], on_token, ctx)
        with torch.inference_mode():
            result = module.generate(
                **inputs,
                **settings,
                max_new_tokens=tokens,
                logits_processor=transformers.LogitsProcessorList([processor]),
            )
        torch_modules.wait_for(ctx)
        return {"tokens": getattr(result, "sequences", result)[:, -tokens:], **processor.scores}

    return Generation(generate, new_tokens)
