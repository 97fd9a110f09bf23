"""The inputs of JAX's operators that the shared families do not suit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from paceline.suites.families import Family

_WINDOW = {"window_strides|strides": [1, 1], "padding": "SAME", "filter_shape": [3, 3]}

FAMILIES = (
    Family(r"real|imag|conj(ugate)?|angle|sort_complex", ["a b:complex"]),
    Family(r"shift_\w+|bitwise_\w+|clz|population_count|reduce_(and|or|xor)", ["a b:int.int32"]),
    Family(r"packbits", ["l:bool"]),
    Family(r"unpackbits", ["l:byte"]),
    Family(r"clamp", ["a b"]),
    Family(r"select_n", ["a b:bool; a b"]),
    Family(r"interp", ["l; a:sorted; a"]),
    Family(r"repeat", ["a b"], {"repeats": 2}),
    Family(r"(nan)?(quantile|percentile)", ["a b; 2:unit"]),
    Family(r"poly(add|sub|mul|div|der|int)?|toeplitz|hankel|circulant|companion", ["s:one"]),
    Family(r"roots", ["s:one"], {"strip_zeros": False}),
    Family(r"polyval", ["8; l"]),
    Family(r"polyfit", ["l"]),
    Family(r"lexsort", ["2 l/2"]),
    Family(r"histogram2d", ["l"]),
    Family(r"histogramdd", ["l/2 2"]),
    Family(r"i?r?h?fft(2|n)?|i?fftshift", ["a b"]),
    Family(r"dsplit", ["n c h"]),
    Family(r"matrix_power", ["s s:definite"], {"n": 3}),
    Family(r"expm(_frechet)?|sqrtm|polar|schur|hessenberg|block_diag", ["s s:definite"]),
    # Series and loops, which would take a second a call on a whole matrix.
    Family(r"hyp2f1|exp[1in]", ["a:unit"]),
    Family(r"solve_sylvester|cho_factor", ["s s:definite"]),
    Family(r"unravel_index", ["l:index<a*b"], {"shape": "=a b"}),
    Family(r"put_along_axis", ["a b; a b:index<a; a b"], {"axis": 0, "inplace": False}),
    Family(r"put", ["a b; l:index<l; l"], {"inplace": False}),
    Family(r"place", ["a b; a b:bool; l"], {"inplace": False}),
    Family(r"fill_diagonal", ["a b; a"], {"inplace": False}),
    # A compiled program has fixed shapes, so these are told how many results to give.
    Family(r"(flat)?nonzero|argwhere", ["a b:bool"], {"size": "=l"}),
    Family(r"extract", ["l:bool; l"], {"size": "=l"}),
    Family(r"compress", ["a:bool; a b"], {"size": "=a", "axis": 0}),
    Family(r"unique\w*|(intersect|union|setxor)1d", ["l:wide.int32"], {"size": "=l"}),
    Family(r"isin|setdiff1d", ["l:wide.int32; 8*d:wide.int32"], {"size": "=l"}),
    Family(r"bincount", ["l:index<a"], {"length": "=a"}),
    Family(
        r"conv(_general_dilated(_patches)?|_transpose)?",
        ["n c h h; c c 3 3", "n h h c; 3 3 c c"],
        _WINDOW,
    ),
    Family(r"dot_general", ["2*s 2*s"], {"dimension_numbers": [[[1], [0]], [[], []]]}),
    Family(r"dynamic_slice", ["a b; :index<2"], {"slice_sizes": "=a/2 b/2"}),
    Family(r"dot_product_attention", ["n t c 2*c"]),
    Family(r"slice", ["a b"], {"start_indices": [1, 1], "limit_indices": "=a b"}),
    Family(r"slice_in_dim", ["a b"], {"start_index": 1, "limit_index": "=a"}),
    Family(r"dynamic_slice_in_dim", ["a b; :index<2"], {"slice_size": "=a/2"}),
    Family(r"dynamic_update_slice_in_dim", ["a b; a/2 b; :index<2"], {"axis": 0}),
    Family(
        r"(broadcast_to|broadcast_in_dim)", ["b"], {"shape": "=a b", "broadcast_dimensions": [1]}
    ),
    Family(r"broadcast", ["b"], {"sizes": "=a"}),
    Family(r"cum(sum|max|min|logsumexp)", ["a b"], {"axis": 1}),
    Family(r"integer_pow", ["a b"], {"y": 3}),
    Family(r"argm(ax|in)", ["a b"], {"axis": 1, "index_dtype": "int32"}),
    Family(r"pad", ["a b; "], {"padding_config": [[1, 1, 0]] * 2, "pad_width": 1}),
    Family(r"ragged_dot", ["a b; 4 b b; 4:count.int32<a/4"]),
    Family(r"mulhi", ["a b:wide.int32"]),
    Family(r"full", [""], {"shape": "=a b"}),
    Family(r"full_like", ["a b; "]),
    Family(r"reduce_precision", ["a b"], {"exponent_bits": 5, "mantissa_bits": 10}),
    Family(r"polygamma", ["a b:int.int32; a b:above", "a b:count.float32<1; a b:above"]),
)

ARGUMENTS: Mapping[str, Sequence[Any]] = {
    r"deg|obj|d": (2,),
    r"N|num_classes": ("=b",),
    r"dimension": (1, 0),
    r"dimensions": ([0], [1]),
    # These are never tensors, and only a family can give them a value.
    r"dimension_numbers|\w+_dimension_numbers|padding_config|fft_type": (),
}
