"""Loads a model that transformers saved, from a folder of the user's or of the hub's cache."""

from __future__ import annotations

import json
import os
import re
import zlib
from typing import Any

from paceline.suites import shapes
from paceline.suites.framework import Unavailable
from paceline.suites.own_models import hub
from paceline.suites.own_models.model import Loaded, OwnModel, TorchModel, require

_PURPOSE = "a Hugging Face model"
_UNTRAINED_SCALE = 0.02


class HuggingFaceModel(OwnModel):
    """A model of transformers, on PyTorch."""

    def import_framework(self) -> None:
        require("torch", _PURPOSE)
        transformers = require("transformers", _PURPOSE)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        if self.dtype not in shapes.ITEM_BYTES:
            raise Unavailable(f"{self.spec['name']} cannot be loaded in {self.dtype}; name a float")
        self._model_class()

    def download(self) -> None:
        if self.spec["source"] == "hub":
            hub.fetch_weights(self.spec)

    def load(self) -> Loaded:
        from paceline.suites.own_models import transformers_calls

        return transformers_calls.prepare(self._load_module(), self)

    def load_torch(self) -> TorchModel:
        self.import_framework()
        self.download()
        from paceline.suites.own_models import transformers_calls

        return transformers_calls.forward_pass(self._load_module(), self)

    def _read_config(self) -> dict[str, Any]:
        path = os.path.join(self.spec["path"], "config.json")
        try:
            with open(path, encoding="utf-8") as file:
                return dict(json.load(file))
        except (OSError, ValueError, TypeError) as error:
            raise Unavailable(f"cannot read the config of {self.spec['name']}: {error}") from None

    def _model_class(self) -> Any:
        """Return the class that the model was saved from, or else the nearest automatic one."""
        import transformers

        config = self._read_config()
        saved_as = str([*(config.get("architectures") or ()), ""][0])
        known = getattr(transformers, saved_as, None) if saved_as.isidentifier() else None
        known = known if hasattr(known, "from_pretrained") else None
        own_classes = [name for name in config.get("auto_map", {}) if name.startswith("AutoModel")]
        if not self.spec["trust_remote_code"] and (
            (own_classes and known is None) or _names_hub_kernels(config)
        ):
            raise Unavailable(
                f"{self.spec['name']} needs to run code that comes with it; read that code, "
                "and then pass --trust-remote-code"
            )
        if self.spec["trust_remote_code"] and own_classes:
            saved = (n for n in own_classes if str(config["auto_map"][n]).endswith(f".{saved_as}"))
            return getattr(transformers, next(saved, own_classes[0]))
        if known is not None:
            return known
        if not re.search("LMHead|CausalLM|ConditionalGeneration", saved_as):
            return transformers.AutoModel
        if config.get("is_encoder_decoder"):
            return transformers.AutoModelForSeq2SeqLM
        return transformers.AutoModelForCausalLM

    def _load_module(self) -> Any:
        """Load the weights in the dtype that was asked for, since releases differ in theirs."""
        import torch
        import transformers

        from paceline.suites.own_models.torch_modules import use_device

        use_device(self.ctx)
        release = tuple(map(int, re.findall(r"\d+", transformers.__version__)[:2]))
        module, loading = self._model_class().from_pretrained(
            os.path.abspath(self.spec["path"]),
            trust_remote_code=self.spec["trust_remote_code"],
            output_loading_info=True,
            **{"dtype" if release >= (4, 56) else "torch_dtype": getattr(torch, self.dtype)},
        )
        _seed_untrained_weights(module, set(loading["missing_keys"]))
        return module.to(self.ctx).eval()


def _names_hub_kernels(config: dict[str, Any]) -> bool:
    """Return whether a config names an implementation that transformers would get from the hub."""
    return any(
        ("implementation" in key and "/" in str(value))
        or (isinstance(value, dict) and _names_hub_kernels(value))
        for key, value in config.items()
    )


def _seed_untrained_weights(module: Any, missing: set[str]) -> None:
    """Give the weights that the files lack the same values in every release of transformers."""
    import torch

    from paceline.suites.tensors import Tensor
    from paceline.suites.torch.tensors import make_tensor

    weights = module.state_dict() if missing else {}
    loaded = {each.data_ptr() for name, each in weights.items() if name not in missing}
    with torch.no_grad():
        for name, weight in weights.items():
            if name in missing and weight.dim() > 1 and weight.data_ptr() not in loaded:
                values = make_tensor(
                    Tensor(weight.shape, "float32"), zlib.crc32(name.encode()), "cpu"
                )
                weight.copy_(values * _UNTRAINED_SCALE)
