"""Downloads a model from the Hugging Face hub at one revision, into the hub's usual cache."""

from __future__ import annotations

import glob
import importlib.util
import json
import os
from collections.abc import Mapping
from typing import Any

from paceline.suites.framework import Unavailable
from paceline.suites.own_models.model import require

# In the order of preference. An index lists the files of weights that are split.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def fetch(spec: Mapping[str, Any], with_weights: bool) -> dict[str, str]:
    """Download a model's settings, and return its `revision` and the `path` of its folder.

    Without a network, that is the revision which the cache has.
    """
    repository, _, named = spec["name"].partition("@")
    try:
        _client()
    except Unavailable as error:  # the name may be that of a file, mistyped
        raise Unavailable(f"there is no file or folder {spec['name']}, and {error}") from None
    try:
        config = _download(repository, "config.json", spec["revision"] or named or None)
    except Exception as error:  # each release of the client has its own classes
        raise Unavailable(
            f"there is no folder {spec['name']}, and the Hugging Face hub gave no such "
            f"{'model or revision' if named else 'model'} ({_first_line(error)}); check the name, "
            "the network and HF_TOKEN"
        ) from None
    folder = os.path.dirname(config)
    pinned = {"path": folder, "revision": os.path.basename(folder)}
    if with_weights:
        fetch_weights({**spec, **pinned})
    return pinned


def fetch_weights(spec: Mapping[str, Any]) -> None:
    """Download what the model's folder lacks. If it lacks nothing, the hub is not asked."""
    repository, folder, revision = spec["name"].partition("@")[0], spec["path"], spec["revision"]
    if spec["trust_remote_code"] and not glob.glob(os.path.join(glob.escape(folder), "*.py")):
        with open(os.path.join(folder, "config.json"), encoding="utf-8") as file:
            if "auto_map" in json.load(file):
                _client().snapshot_download(repository, revision=revision, allow_patterns="*.py")
    name = next((each for each in _WEIGHTS if os.path.exists(os.path.join(folder, each))), None)
    if name is None:
        _try_download(repository, "generation_config.json", revision)
        name = next((each for each in _WEIGHTS if _try_download(repository, each, revision)), None)
    if name is None:
        raise Unavailable(
            f"the hub gave no PyTorch weights for {spec['name']}; if it has an ONNX file, "
            "download that and name it, and otherwise check the network"
        )
    if name.endswith(".json"):
        with open(os.path.join(folder, name), encoding="utf-8") as file:
            for part in sorted(set(json.load(file)["weight_map"].values())):
                if not os.path.exists(os.path.join(folder, part)):
                    _download(repository, part, revision)


def _client() -> Any:
    """Return the hub's client, which is installed with transformers."""
    is_there = importlib.util.find_spec("huggingface_hub") is not None
    require("huggingface_hub.utils" if is_there else "transformers", "a Hugging Face model")
    return importlib.import_module("huggingface_hub")


def _download(repository: str, file: str, revision: str | None) -> str:
    _client().utils.disable_progress_bars()
    return str(_client().hf_hub_download(repository, file, revision=revision))


def _try_download(repository: str, file: str, revision: str) -> bool:
    """Download a file that the model may not have, and return whether it has it."""
    errors = _client().utils
    try:
        _download(repository, file, revision)
    except (errors.EntryNotFoundError, errors.LocalEntryNotFoundError):
        return False
    return True


def _first_line(error: BaseException) -> str:
    """Return the start of the message of the error that caused this one."""
    text = str(error.__cause__ or error).strip()
    return text.partition("\n")[0].partition(" (Request ID")[0][:160].rstrip(".")
