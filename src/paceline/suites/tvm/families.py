"""Inputs for the Relax operators that the shared families do not suit."""

from __future__ import annotations

from paceline.suites.families import IMAGES, Family

_CHANNELS = ["n c h h; c:unit"]

FAMILIES = (
    Family(r"reshape", ["a b"], {"shape": "=a/2 2*b"}),
    Family(r"broadcast_to", ["1 b"], {"shape": "=a b"}),
    Family(r"collapse_sum_(to|like)", ["a b; 1 b"], {"shape": "=1 b"}),
    Family(r"squeeze", ["a 1 b"]),
    Family(r"strided_slice", ["a b"], {"axes": [0, 1], "begin": [1, 1], "end": "=a b"}),
    Family(r"slice_scatter", ["a b; a/2 b"], {"start": 0, "end": "=a", "step": 2}),
    Family(r"take", ["a b; a:index<a"], {"axis": 0}),
    Family(r"gather_elements", ["a b; a b:index<a"]),
    Family(r"(gather|scatter)_nd", ["a b; a 1:index<a; a b"]),
    Family(r"index_tensor|index_put", ["l; l:index<l; l"]),
    Family(r"reverse_sequence", ["a b; a:count<b"]),
    Family(r"repeat", ["a b"], {"repeats": 2}),
    Family(r"pad", ["a b"], {"pad_width": [1, 1, 1, 1]}),
    Family(r"one_hot", ["a:index<b"], {"depth": "=b"}),
    Family(r"full", [""], {"shape": "=a b"}),
    Family(r"full_like", ["a b; "]),
    Family(r"arange|eye", [], {"start|n": "=a"}),
    Family(r"quantize", ["a b; :unit; :int.int8"]),
    Family(r"dequantize", ["a b:int.int8; :unit; :int.int8"]),
    Family(r"(avg|max)_pool\dd", IMAGES, {"pool_size|strides": "*2"}),
    Family(r"resize\dd", IMAGES, {"size": "*2*d"}),
    Family(r"affine_grid", ["n 2 3"], {"size": "=h h"}),
    Family(r"grid_sample", ["n c h h; n 2 h h"]),
    Family(r"roi_(align|pool)", ["n c h h; t 5:unit"]),
    Family(r"batch_norm", _CHANNELS, {"axis": 1, "training": False}),
    Family(
        r"(group|instance)_norm", _CHANNELS, {"num_groups": 2, "channel_axis": 1, "axes": [2, 3]}
    ),
    Family(r"(layer|rms)_norm", ["a b; b"], {"axes": [1]}),
    Family(r"attention", ["n t 4 c"]),
    Family(r"attention_bias", ["n t 4 c; n t 4 c; n t 4 c; n 4 t t"]),
)
# Without an entry, a parameter that has no telling annotation would be taken for a tensor.
ARGUMENTS = {
    r"begin": ([0],),
    r"on_value": (1.0,),
    r"off_value": (0.0,),
    r"pooled_size": (7,),
    r"subscripts": ("ij,jk->ik",),
}
