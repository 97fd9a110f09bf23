"""The inputs of MXNet's operators that the shared families do not suit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from paceline.suites.families import Family

_FILTER = {"kernel": [3, 3], "num_filter": "=c"}
_REGIONS = {"pooled_size": [3, 3], "spatial_scale": 1.0}

FAMILIES = (
    Family(r"(de)?convolution(_v1)?", ["n c h h; c c 3 3; c"], _FILTER),
    Family(r"deformableconvolution", ["n c h h; n 18 h h; c c 3 3; c"], {**_FILTER, "pad": [1, 1]}),
    Family(r"fullyconnected", ["2*s 2*s; 2*s 2*s; 2*s"], {"num_hidden": "=2*s"}),
    Family(r"gemm2|syrk|gelqf|tensordot\w*", ["2*s 2*s"], {r"\w_axes_summed|axes": 1}),
    Family(r"potrf|syevd|sumlogdiag|pinv_\w+|extract\w+", ["s s:definite"]),
    Family(r"potri|trmm|trsm", ["s s:lower"]),
    Family(r"makediag", ["a"]),
    Family(r"maketrian", ["a 36"]),
    Family(r"khatri_rao", ["h b"]),
    Family(r"polyval", ["8; l"]),
    Family(r"einsum", ["2*s 2*s"], {"subscripts": "ij,jk->ik"}),
    Family(r"groupnorm", ["n c h h; 2:unit"], {"num_groups": 2}),
    Family(r"pooling(_v1)?|im2col", ["n c h h"], {"kernel": [2, 2]}),
    Family(r"col2im", ["n 4*c h*h"], {"output_size": "=h+1 h+1", "kernel": [2, 2]}),
    Family(r"adaptiveavgpooling2d", ["n c h h"], {"output_size": [3, 3]}),
    Family(r"bilinearresize2d", ["n c h h"], {"height|width": "=2*h"}),
    Family(r"upsampling", ["n c h h"], {"scale": 2, "sample_type": "nearest"}),
    Family(r"bilinearsampler", ["n c h h; n 2 h h"]),
    Family(r"gridgenerator", ["n 6"], {"target_shape": "=2*h 2*h"}),
    Family(r"spatialtransformer", ["n c h h; n 6"], {"target_shape": "=h h"}),
    Family(r"roipooling|roialign", ["n c h h; a 5:unit"], _REGIONS),
    Family(r"correlation|multiboxprior|(depth_to_space|space_to_depth)", ["n c h h"]),
    Family(r"box_iou", ["a 4:sorted"]),
    Family(r"box_nms", ["a 6:unit"]),
    Family(r"pad", ["n c h h"], {"mode": "edge", "pad_width": [0, 0, 0, 0, 1, 1, 1, 1]}),
    Family(r"rnn", ["t n 8; 576; 1 n 8"], {"state_size": 8, "num_layers": 1, "mode": "lstm"}),
    # Without lengths, SequenceLast crashes the process.
    Family(r"sequence\w+", ["t n b; n:count<t/2"], {"use_sequence_length": True}),
    Family(r"delete", ["l; a:index<l"]),
    Family(r"insert_tensor", ["l; a; a:index<l"]),
    Family(r"interleaved_matmul_selfatt_qk", ["t n 12*c"]),
    Family(r"interleaved_matmul_selfatt_valatt", ["t n 12*c; 2*n t t"]),
    Family(r"interleaved_matmul_encdec_qk", ["t n 4*c; t n 8*c"]),
    Family(r"interleaved_matmul_encdec_valatt", ["t n 8*c; 2*n t t"]),
    Family(r"embedding", ["a:index<a; a b"], {"input_dim": "=a", "output_dim": "=b"}),
    Family(r"take", ["a b; a:index<a"]),
    Family(r"pick|batch_take", ["a b; a:index.int32<b"]),
    Family(r"index_copy", ["a b; a:permutation; a b"]),
    Family(r"boolean_mask", ["a b; a:bool"]),
    Family(r"gather_nd", ["a b; 2 l:index<a"]),
    Family(r"scatter_nd", ["l; 2 l:index<a"], {"shape": "=a b"}),
    Family(r"ravel_multi_index", ["2 l:index<a"], {"shape": "=a b"}),
    Family(r"unravel_index", ["l:index<l"], {"shape": "=a b"}),
    Family(r"softmax_cross_entropy|softmaxoutput|svmoutput", ["a b; a:unit"]),
    Family(r"ctcloss", ["t n 2*c; n t/4:above"]),
    Family(r"where", ["a b:bool; a b; a b", "a b"]),
    Family(r"slice|_slice_assign_scalar", ["a b"], {"begin": [1, 1], "end": "=a b"}),
    Family(r"slice_axis", ["a b"], {"axis": 1, "begin": 1, "end": "=b"}),
    Family(r"broadcast_to", ["1 b"], {"shape": "=a b"}),
    Family(r"broadcast_axis", ["1 b"], {"axis": 0, "size": "=a"}),
    Family(r"broadcast_like", ["1 b; a b"]),
    Family(r"reshape", ["a b"], {"shape|newshape": "=l"}),
    Family(r"swapaxis", ["a b"], {"dim1": 0, "dim2": 1}),
    Family(r"repeat", ["a b"], {"repeats": 2}),
    Family(r"argm(ax|in)", ["a b"], {"axis": 1}),
    Family(r"_histogram", ["l; a:sorted"]),
    Family(r"bitwise_\w+|lcm\w*", ["a b:int"], {"scalar": 3, "is_int": True}),
    Family(r"\w+_scalar", ["a b"], {"scalar": 1.5, "is_int": False}),
    Family(r"_?sample_\w+|pdf_\w+", ["a b:unit", "a b:unit; a:unit"]),
    Family(r"_?(arange|linspace)", ["l"], {"start": 0, "stop|num": "=l"}),
    Family(r"logspace", ["l"], {"start": 0, "stop": 2, "num": "=l"}),
    Family(r"blackman|hamming|hanning", ["l"], {"M": "=l"}),
    Family(r"indices", ["a b"], {"dimensions": "=a b", "dtype": "int32"}),
    Family(r"moments", ["a b"], {"axes": 1}),
    Family(r"roll|rot90", ["a b"], {"shift": 2, "axes": [0, 1]}),
    Family(r"pinv", ["1 s s:definite; 1:unit"]),
    Family(r"lamb_update_phase2", ["a b; a b; 1:unit"]),
    Family(r"crop", ["a b 3", "n c h h"], {"x|y": 1, "width|height": "=a/2"}),
    Family(
        r"flip_\w+|random_(?!\w*_like)\w+|adjust_lighting", ["a b 3:unit"], {"alpha": [0.1] * 3}
    ),
    Family(r"to_tensor", ["a b 3:byte"]),
    Family(r"normalize", ["3 a b"], {"mean|std": [0.5] * 3}),
    Family(r"resize", ["a b 3"], {"size": "=2*a 2*b"}),
)

ARGUMENTS: Mapping[str, Sequence[Any]] = {
    r"act_type": ("tanh",),
    r"transform_type": ("affine",),
    r"sampler_type": ("bilinear",),
    r"stype": ("row_sparse",),
    r"num_outputs|block_size|heads|num_arrays": (2,),
    r"nsize": (3,),
    r"N": ("=a",),
    r"lr": (0.01,),
}
