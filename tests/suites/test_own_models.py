"""Loading a user's model and making up its inputs, with tiny models that have seeded weights."""

import pytest
from frameworks import inside

SUITE = """
import json, os, sys
from paceline.suites.own_models.suite import OwnModelSuite, own_models
from paceline.worker.protocol import RequestError

def settings(name, source, dtype="float32", **given):
    path = "." if source == "function" else name
    spec = dict(name=name, source=source, path=path, revision="", tier="pr", shapes={}, trust_remote_code=False)
    spec.update({"batch": None, "length": None, "new_tokens": None, **given})
    return dict(models=[spec], ctx="cpu", dtype=dtype, imports=[])

def set_up(*arguments, **given):
    suite = OwnModelSuite(settings(*arguments, **given))
    [case] = suite.derive("0", "pr", True)
    return case, suite.build(case["recipe"])

def params(*arguments, **given):
    try:
        case, work = set_up(*arguments, **given)
    except RequestError as error:
        return error.args[1]
    work.call()
    return case["params"]
"""
TINY_MODELS = """
import torch, transformers as t
torch.set_num_threads(1)
text = dict(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16)
ends = dict(vocab_size=64, bos_token_id=1, eos_token_id=2, pad_token_id=0)
halves = dict(d_model=16, encoder_layers=1, decoder_layers=1, encoder_attention_heads=2, decoder_attention_heads=2, encoder_ffn_dim=16, decoder_ffn_dim=16, decoder_start_token_id=1, **ends)
makers = {
    "causal": lambda: t.GPT2LMHeadModel(t.GPT2Config(n_embd=16, n_layer=1, n_head=2, n_positions=128, **ends)),
    "encoder": lambda: t.BertModel(t.BertConfig(vocab_size=64, **text), add_pooling_layer=False),
    "seq2seq": lambda: t.BartForConditionalGeneration(t.BartConfig(**halves)),
    "classifier": lambda: t.BartForSequenceClassification(t.BartConfig(**halves)),
    "vision": lambda: t.ViTForImageClassification(t.ViTConfig(image_size=32, **text)),
    "speech": lambda: t.WhisperForConditionalGeneration(t.WhisperConfig(num_mel_bins=8, max_source_positions=10, begin_suppress_tokens=None, **halves)),
}
for name, make in makers.items():
    torch.manual_seed(0)
    make().save_pretrained(name)
"""


def run(framework, folder, code, before=""):
    start = f"import os; os.chdir({str(folder)!r}); exec({SUITE + before!r})"
    return inside(framework, f"{start}\nif True:{code}")


@pytest.fixture(scope="module")
def of_transformers(tmp_path_factory):
    """What one process finds out about all the models, since importing transformers is slow."""
    folder = tmp_path_factory.mktemp("models")
    (folder / "mine.py").write_text(
        "import torch, transformers\n"
        "def plain(): return transformers.AutoModelForCausalLM.from_pretrained('causal')\n"
        "def prompted(): return plain(), {'input_ids': torch.tensor([[5, 6, 7]])}\n"
        "def layer(batch=3): return torch.nn.Linear(4, 2), torch.ones(batch, 4)\n"
        "def bare(): return torch.nn.Linear(4, 2)\n"
    )
    code = """
        import shutil
        found = {name: params(name, "folder") for name in makers}
        found["sized"] = params("causal", "folder", "bfloat16", batch=2, length=5, new_tokens=3)
        found["forward"] = params("seq2seq", "folder", new_tokens=0)
        found["shaped"] = params("vision", "folder", shapes={"pixel_values": [2, 3, 32, 32]})
        found["too long"] = params("causal", "folder", length=120)
        found["no such input"] = params("vision", "folder", shapes={"image": [1]})
        found["no length"] = params("vision", "folder", length=4)
        found["no tokens"] = params("encoder", "folder", new_tokens=4)
        for name in ("plain", "prompted", "layer", "bare"):
            found[name] = params(f"mine:{name}", "function")
        found["bare, shaped"] = params("mine:bare", "function", "float64", shapes={"x": [5, 4]})

        def generated(scale):
            [model] = own_models(settings("causal", "folder"))
            module = model.load_torch().module
            module.lm_head.register_forward_hook(lambda _, __, scores: scale * scores)
            from paceline.suites.own_models.transformers_calls import prepare
            return {name: each.tolist() for name, each in prepare(module, model).call().items()}
        found["generated"] = [generated(1), generated(-1)]

        def fed(use_cache):
            [model] = own_models(settings("causal", "folder", length=5, new_tokens=3))
            module, lengths = model.load_torch().module, []
            module.generation_config.use_cache = use_cache
            module.transformer.wte.register_forward_hook(lambda _, given, __: lengths.append(given[0].shape[1]))
            sys.modules["paceline.suites.own_models.transformers_calls"].prepare(module, model).call()
            return lengths
        found["fed"] = [fed(None), fed(False)]

        def pooler(seed):
            torch.manual_seed(seed)
            return own_models(settings("encoder", "folder"))[0].load_torch().module.pooler.dense.weight.tolist()
        found["untrained"] = [pooler(1), pooler(2)]

        shutil.copytree("causal", "custom")
        config = json.load(open("causal/config.json"))
        json.dump({**config, "architectures": ["Own"], "auto_map": {"AutoModelForCausalLM": "own.Own"}}, open("custom/config.json", "w"))
        open("custom/own.py", "w").write("import transformers\\nopen('ran', 'w')\\nclass Own(transformers.GPT2LMHeadModel): pass")
        found["custom"] = [params("custom", "folder"), os.path.exists("ran")]
        found["trusted"] = [params("custom", "folder", trust_remote_code=True), os.path.exists("ran")]
        json.dump({**config, "attn_implementation": "someone/kernel"}, open("causal/config.json", "w"))
        found["kernel"] = params("causal", "folder")
        print(json.dumps(found))
    """
    cache = f"os.environ['HF_HOME'] = {str(folder / 'cache')!r}\n"
    return run("transformers", folder, code, cache + TINY_MODELS)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("causal", {"length": 64, "new_tokens": 16}),
        ("encoder", {"length": 64}),
        ("seq2seq", {"length": 64, "new_tokens": 16}),
        ("classifier", {"length": 64}),
        ("vision", {"pixel_values": "1x3x32x32"}),
        ("speech", {"input_features": "1x8x20", "new_tokens": 16}),
        ("sized", {"batch": 2, "length": 5, "new_tokens": 3, "dtype": "bfloat16"}),
        ("forward", {"length": 64}),
        ("shaped", {"batch": 2, "pixel_values": "2x3x32x32"}),
        ("plain", {"length": 64, "new_tokens": 16}),
        ("prompted", {"length": 3, "new_tokens": 16}),
        ("layer", {"batch": 3, "shapes": "3x4"}),
        ("bare, shaped", {"batch": 5, "shapes": "5x4", "dtype": "float64"}),
    ],
)
def test_each_kind_of_model_runs_and_shows_its_sizes(of_transformers, name, params):
    assert of_transformers[name] == {"batch": 1, "dtype": "float32", **params}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("too long", "positions for 128 tokens, but 136"),
        ("no such input", "has no input 'image'; it has pixel_values"),
        ("no length", "--length does not apply"),
        ("no tokens", "does not generate"),
        ("bare", "without inputs"),
        ("kernel", "--trust-remote-code"),
    ],
)
def test_what_cannot_work_is_refused(of_transformers, name, words):
    assert words in of_transformers[name]


def test_a_models_code_runs_only_if_it_is_trusted(of_transformers):
    (message, ran), (params, ran_when_trusted) = (
        of_transformers["custom"],
        of_transformers["trusted"],
    )
    assert "--trust-remote-code" in message and not ran
    assert params["new_tokens"] == 16 and ran_when_trusted


def test_sides_that_would_choose_other_tokens_get_the_same_and_differ_in_scores(of_transformers):
    base, head = of_transformers["generated"]
    assert base["tokens"] == head["tokens"] and len(base["tokens"][0]) == 16
    assert (
        base["first_scores"] != head["first_scores"] and base["last_scores"] != head["last_scores"]
    )


def test_weights_that_the_files_lack_are_the_same_in_every_process(of_transformers):
    first, second = of_transformers["untrained"]
    assert first == second and any(first[0])


DECODER = """
    from paceline.suites.adapters import open_framework
    framework = open_framework({!r}, "cpu")
    [entry] = [e for e in framework.models("float32", []) if (e.name, e.tier) == ("decoder", "pr")]
    work = entry.build()
    scores = framework.sample(work.call(), 50)
    [times] = work.generation.take_times()
    print(json.dumps([scores, len(times), entry.new_tokens, framework.peak_memory(work.call)]))
"""


@pytest.fixture(scope="module")
def scores_without_a_cache(tmp_path_factory):
    """The scores of the first and the last token, each from one pass over all before it."""
    code = """
        import torch
        from paceline.suites import decoder
        from paceline.suites.torch.decoder import seeded_weights, step
        weights, tokens = seeded_weights("cpu", "float32"), torch.tensor(decoder.Decoder(1, 32, 16, "", "").sequence())
        print(json.dumps([n for end in (32, 47) for n in step(weights, tokens[:, :end], [])[0, ::160].tolist()]))
    """
    return run("torch", tmp_path_factory.mktemp("decoder"), code)


@pytest.mark.parametrize(
    "framework", ["torch", "onnxruntime", pytest.param("jax", marks=pytest.mark.other_frameworks)]
)
def test_the_decoders_cache_gives_what_whole_passes_do(framework, tmp_path, scores_without_a_cache):
    scores, timed, new_tokens, peak = run(framework, tmp_path, DECODER.format(framework))
    assert scores == pytest.approx(scores_without_a_cache, abs=1e-3) and max(scores) > 0.5
    assert timed == new_tokens == 16 and peak > 0


def test_an_onnx_file_with_a_cache_generates(tmp_path):
    code = """
        import onnx
        from paceline.suites.onnxruntime.decoder import onnx_model
        onnx.save(onnx_model("float32"), "decoder.onnx")
        case, work = set_up("decoder.onnx", "onnx", batch=2, length=5, new_tokens=4)
        shapes = [each.shape for each in work.call()]
        print(json.dumps([case, shapes, len(work.generation.take_times()[0]), params("decoder.onnx", "onnx", new_tokens=0)]))
    """
    case, shapes, timed, forward = run("onnxruntime", tmp_path, code)
    assert case["params"] == {"batch": 2, "length": 5, "new_tokens": 4}
    assert (case["work"], shapes, timed) == ({"tokens": 8}, [[2, 8000]] * 2, 4)
    assert forward == {"batch": 1, "length": 64}


def test_an_onnx_model_of_sound_gets_a_second_of_it(tmp_path):
    code = """
        import onnx
        from onnx import helper
        x, y = (helper.make_tensor_value_info(name, 1, ["batch", "samples"]) for name in ("input_values", "y"))
        graph = helper.make_graph([helper.make_node("Abs", ["input_values"], ["y"])], "g", [x], [y])
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8), "a.onnx")
        print(json.dumps(params("a.onnx", "onnx")))
    """
    assert run("onnxruntime", tmp_path, code) == {"batch": 1, "input_values": "1x16000"}


@pytest.mark.long
def test_a_generator_may_be_endless_and_is_not_run_while_its_load_is_timed(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import itertools\n"
        "started = []\n"
        "def tokens(count):\n"
        "    started.append(count)\n"
        "    yield from itertools.islice(itertools.count(), count)\n"
        "def endless(): return tokens, (None,)\n"
        "def short(): return tokens, (3,)\n"
        "def empty(): return tokens, (0,)\n"
    )
    code = """
        case, _ = set_up("mine:short", "function")
        found = [case["new_tokens"], len(sys.modules["mine"].started)]
        found += [params(f"mine:{name}", "function") for name in ("endless", "empty")]
        print(json.dumps([*found, params("mine:short", "function", new_tokens=0)]))
    """
    tokens, runs, endless, empty, none = run("numpy", tmp_path, code)
    assert (tokens, runs, endless) == (3, 1, {"new_tokens": 16})
    assert "yields nothing" in empty and "--new-tokens to 1 or more" in none


def test_an_asynchronous_generator_has_its_tokens_timed_and_is_closed(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import asyncio, itertools\n"
        "closed = []\n"
        "async def tokens():\n"
        "    try:\n"
        "        for token in itertools.count():\n"
        "            yield await asyncio.sleep(0, token)\n"
        "    finally:\n"
        "        closed.append(asyncio.get_running_loop())\n"
        "def load(): return tokens\n"
    )
    code = """
        _, work = set_up("mine:load", "function", new_tokens=3)
        tokens, closed = [work.call(), work.call()], sys.modules["mine"].closed
        timed = work.generation.take_times()
        print(json.dumps([tokens, list(map(len, timed)), len(closed), len(set(closed))]))
    """
    assert run("numpy", tmp_path, code) == [[[0, 1, 2]] * 2, [3, 3], 2, 1]


def test_a_checkpoint_that_turns_its_cache_off_generates_without_one(of_transformers):
    assert of_transformers["fed"] == [[5, 1, 1], [5, 6, 7]]


def test_a_function_that_returns_a_generator_generates_and_a_wrong_result_is_named(tmp_path):
    (tmp_path / "mine.py").write_text(
        "calls = []\n"
        "def wrapped(): return lambda: (token for token in range(4))\n"
        "def plain(): return lambda: calls.append(1)\n"
        "def swapped(): return [1], len\n"
    )
    code = """
        set_up("mine:plain", "function")
        found = [len(sys.modules["mine"].calls)]
        print(json.dumps(found + [params(f"mine:{n}", "function") for n in ("wrapped", "swapped")]))
    """
    calls, wrapped, swapped = run("numpy", tmp_path, code)
    assert (calls, wrapped) == (1, {"new_tokens": 4})  # the one call was that of the listing
    assert "returned (list, builtin_function_or_method); return (model, inputs)" in swapped
