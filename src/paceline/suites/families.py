"""The table of which inputs suit which operators.

An operator that matches no family gets `DEFAULT_TEMPLATES`. Templates are in the notation of
`tensors.py`. An operator's tensor parameters take a template's tensors in order, and the last one
repeats.

In arguments, `"=a b"` stands for those sizes, `"*2"` for that size in each spatial dimension of the
first tensor, and `"=shape"` for that tensor's shape. `"=tensor"` gives a tensor to a parameter
whose name suggests a number.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Family(NamedTuple):
    """Operators that take the same inputs, with templates for their tensors."""

    names: str  # a pattern for the operator's name, in lower case and without its namespace
    templates: Sequence[str] = ()
    # Values by a pattern for the parameter's name, passed even where it is optional.
    arguments: Mapping[str, Any] = {}


def _by_rank(template: str) -> tuple[str, ...]:
    """Return `template` for images, sequences and volumes.

    X is replaced by the spatial sizes, and K by a kernel's sizes.
    """
    ranks = (("h h", "3 3"), ("4*t", "3"), ("d d d", "3 3 3"))
    return tuple(template.replace("X", sizes).replace("K", kernel) for sizes, kernel in ranks)


IMAGES = _by_rank("n c X")
DEFAULT_TEMPLATES = ("a b", "l", "s s:definite", *IMAGES, "a b; b", "a b; ", "a b; a b:bool; a b")
_BY_ROW = "a b; a:index<a; a b"
_GATES = {"lstm": "4*c", "gru": "3*c", "rnn": "c"}

FAMILIES = (
    # Elementwise operators and reductions that the default templates do not suit.
    Family(r"(nan)?(cum(ulative)?_?)?prod|reduce_?prod", ["a b:one"]),
    Family(r"where|select", ["a b:bool; a b; a b"]),
    Family(r"masked_?fill", ["a b; a b:bool; "]),
    Family(r"masked_?(select|scatter)", ["a b; a b:bool; a b"]),
    Family(r"bitwise_\w+|(left|right|bit)_?shift|shift_\w+|gcd|lcm|invert", ["a b:int"]),
    Family(r"logical_\w+|all|any", ["a b:bool"]),
    Family(r"ldexp", ["a b; a b:int.int32"]),
    Family(r"clamp|clip", ["a b"], {"min|a_min": -0.5, "max|a_max": 0.5}),
    Family(r"(linalg_)?cross", ["l/4 3"]),
    Family(r"prelu", ["n c h h; c", "n c h h; c 1 1"]),
    # Products
    Family(r"mm|matmul|dot|linalg_matmul|gemm|tensordot", ["2*s 2*s", "l"]),
    Family(r"bmm|batch_?matmul|batch_dot", ["n 2*s 2*s"]),
    Family(
        r"addmm|linear|dense|chain_matmul|(linalg_)?multi_dot", ["2*s 2*s; 2*s 2*s; 2*s", "2*s 2*s"]
    ),
    Family(r"mv|matvec", ["a b; b"]),
    Family(r"vecmat", ["a; a b"]),
    Family(r"addmv", ["a; a b; b"]),
    Family(r"addr", ["a b; a; b"]),
    Family(r"baddbmm", ["n s s"]),
    Family(r"addbmm", ["s s; n s s"]),
    Family(
        r"outer|ger|cartesian_prod|meshgrid|(linalg_)?vander|combinations|diag_embed|diagflat",
        ["a:one"],
    ),
    Family(r"kron", ["d d; h h"]),
    Family(r"bilinear", ["t c; t c; c c c; c"]),
    Family(r"einsum", ["2*s 2*s"], {"equation|subscripts": "ij,jk->ik"}),
    Family(r"convolve|correlate", ["l; 16"]),
    Family(r"c?p?dist", ["2*s h"]),
    # Linear algebra
    Family(
        r"(linalg_)?(solve_triangular|triangular_solve|cholesky_(solve|inverse))", ["s s:lower"]
    ),
    Family(
        r"(linalg_)?(cholesky|inv|inverse|pinv|pinverse|s?(log)?det|eig|eigh|eigvalsh?|svd|svdvals|qr|lu"
        r"|lu_factor|ldl_factor|solve|lstsq|cond|geqrf|matrix_(exp|power|rank)|nuclear_norm)(_ex)?",
        ["s s:definite"],
    ),
    Family(r"linalg_householder_product|orgqr|ormqr", ["s s:lower; s:unit; s s"]),
    Family(r"linalg_lu_solve", ["s s:definite; s:count.int32<s; s s"]),
    Family(r"lu_solve", ["s s; s s:definite; s:count.int32<s"]),
    Family(r"lu_unpack", ["s s; s:count.int32<s"]),
    Family(r"(linalg_)?tensor(inv|solve)", ["s s:definite; s"], {"ind": 1}),
    # Convolution and pooling
    Family(
        r"\w*conv(olution)?_?(transpose)?(\dd)?(_\w+)?|deconvolution", _by_rank("n c X; c c K; c")
    ),
    Family(r"(adaptive_?)\w*pool\w*", IMAGES, {"output_size": "*3"}),
    Family(r"max_?unpool(\dd)?", _by_rank("n c X; n c X:index<d*d*d"), {"output_size": "*2*h"}),
    Family(r"\w*pool\w*|im2col|(pixel|channel)_(un)?shuffle|lrn", IMAGES),
    Family(
        r"col2im",
        ["n 4*c h*h"],
        {
            "output_size": "=h+1 h+1",
            "kernel_size": [2, 2],
            "stride|dilation": [1, 1],
            "padding": [0, 0],
        },
    ),
    Family(r"upsample\w*", IMAGES, {"output_size": "*2*d"}),
    Family(r"(reflection|replication)_pad\dd", IMAGES, {"padding": "**1"}),
    Family(
        r"grid_?sampler?(_\dd)?", ["n c h h; n h h 2", "n c d d d; n d d d 3"], {r"\w+_mode": 0}
    ),
    Family(r"affine_grid_generator", ["n 2 3"], {"size": "=n c 2*h 2*h"}),
    # Normalisation
    Family(r"\w*(layer|rms)_?norm(alization)?", ["a b; b; b"], {"normalized_shape": "=b"}),
    Family(r"\w*(batch|instance|group)_?norm(alization)?\w*", ["n c h h; c:unit"]),
    # Indexing
    Family(r"index_(select|add|copy|reduce)", [_BY_ROW], {"dim": 0, "reduce": "amax"}),
    Family(r"index_fill", ["a b; a:index<a; "], {"dim": 0}),
    Family(r"index|index_put", ["a b; a:index<a; a b"]),
    Family(r"take|put", ["a b; l:index<l; l"]),
    Family(
        r"gather(elements)?|scatter\w*|take_along_(dim|axis)",
        ["a b; a b:index<a; a b"],
        {"dim|axis": 0},
    ),
    Family(r"embedding", ["a b; a:index<a"]),
    Family(r"embedding_bag", ["a b; 4*a:index<a; a/2:offsets<4*a"]),
    Family(r"one_?hot", ["a:index<b"], {"num_classes|depth": "=b"}),
    Family(r"(select|diagonal)_scatter", ["a b; b"]),
    Family(r"repeat_interleave|repeat", ["a b"], {"repeats": [2, 2]}),
    # Sorting, searching and sets
    Family(r"searchsorted", ["l:sorted; l"]),
    Family(r"bucketize|digitize", ["l; a:sorted"], {"bins": "=tensor"}),
    Family(r"bincount", ["l:index<a"]),
    Family(r"unique\w*|isin|in1d|(intersect|union|setdiff|setxor)1d", ["l:index<2*l"]),
    Family(r"(nan)?(quantile|percentile)", ["a b; 2:unit"]),
    Family(r"multinomial", ["a b:probabilities"]),
    # Attention, recurrence and losses
    Family(r"\w*attention", ["n 4 t 64"]),
    *(
        Family(rf"{name}(_tanh|_relu)?_cell", [f"t c; t c; {gates} c; {gates} c"])
        for name, gates in _GATES.items()
    ),
    Family(r"nll_loss2d\w*", ["n c h h:logs; n h h:index<c"]),
    Family(r"nll_loss\w*|cross_entropy_loss|multi_margin_loss", ["a b:logs; a:index<b"]),
    Family(r"multilabel_margin_loss\w*", ["t h; t h:index<h"]),
    Family(r"cosine_embedding_loss", ["a b; a b; a:count.float32<1"]),
    Family(r"ctc_loss", ["t n 2*c:logs; n t/4:index<c; n:count<t; n:count<t/4"], {"blank": "=c"}),
    Family(r"binary_cross_entropy\w*|kl_div|bernoulli|poisson|binomial", ["a b:unit"]),
    # Signals
    Family(r"stft", ["l"], {"n_fft": "=t", "return_complex": True}),
    Family(r"istft", ["t/2+1 a:complex"], {"n_fft": "=t"}),
)

# The values to try in turn for a required parameter, by a pattern for its name.
ARGUMENTS: Mapping[str, Sequence[Any]] = {
    r"dim|axis|dimension": (-1, 0, 1),
    r"dim0|dim1|axis1|source|start_dim|start_axis": (0, 0, 1),
    r"dim2|axis2|destination|end_dim": (1,),
    r"dims|axes|permutation": ([1, 0], [0], 1),
    r"dims_self|dims_other": ([1],),
    r"size|sizes|shape|newshape|new_shape": ("=shape", "=a b", "=l"),
    r"kernel|kernel_size|kernel_shape|window_shape|pool_size": ("*2",),
    r"output_size": ("*2*d",),
    r"stride|strides|dilation": ("*1",),
    r"padding|output_padding": ("*0",),
    r"pad|pad_width": ([1, 1], 1),
    r"k|kth|n|groups|num_groups|\w*_factor|chunks|sections|indices_or_sections|num_samples": (2, 1),
    r"split_size|split_sizes": (2, "=a/2 a/2"),
    r"repeats|reps|shifts?": (2, [2, 2]),
    r"bins|steps|num|window_length": ("=a",),
    r"p|ord|exponent": (2, 0.5),
    r"q|momentum|alpha|beta|lambd|margin|threshold|value|fill_value|weight|rate": (0.5, 2),
    r"eps|epsilon": (1e-5,),
    r"min|min_val|low|lower|a_min|minval": (0, -0.5),
    r"max|max_val|high|upper|a_max|maxval": (8, 0.5),
    r"start|index|offset|diagonal|zero_point|quant_min": (0,),
    r"end|stop": ("=a",),
    r"length|step": (2,),
    r"quant_max": (255,),
    r"reduce": ("sum", "add"),
    r"reduction": (1,),
    r"train|training|use_input_stats": (True, False),
    r"indexing": ("ij",),
}
ARGUMENTS_BY_KIND: Mapping[str, Sequence[Any]] = {
    "int": (1, 2, 0),
    "ints": ([1], [0], "=shape"),
    "float": (0.5, 2.0),
    "scalar": (0.5, 2),
    "bool": (False, False, True),
}
# Operators that are also measured large, broadcast and strided in the pr tier.
CORE_OPERATORS = r"add|exp|sum|reducesum|relu"
# Those that take most of a model's time. Their large forward call is in the pr tier too.
MODEL_OPERATORS = (
    r"linear|dense|matmul|gemm|conv(2d)?|softmax|gelu|layer_?norm(alization)?"
    r"|scaled_dot_product_attention"
)
# More cases for the pr tier, by their `inputs`: the kinds on which real releases got slower.
EXTRA_INPUTS: Mapping[str, Family] = {
    "token": Family(r"linear|dense|matmul|gemm", ["1 1024; 1024 1024; 1024"]),
    "batched": Family(r"matmul|bmm|batch_?matmul|(linalg_)?(inv|det)", ["1000 3 3"]),
    "leading": Family(
        r"(reduce_?)?(sum|mean|a?max|argmax|std|l1|l2|logsumexp)|cumsum|softmax",
        ["2 32768"],
        {"dim|axis": 0, "axes": [0]},
    ),
    "integer": Family(r"(arg)?sort|add|mul(tiply)?|mod|remainder|(reduce_?)?sum", ["a b:int"]),
}
