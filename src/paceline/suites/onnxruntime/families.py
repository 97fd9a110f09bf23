"""Inputs for the ONNX operators that the shared families do not suit."""

from __future__ import annotations

from paceline.suites.families import IMAGES, Family

_QUANTISED = ":unit.float32; :byte"  # a scale and a zero point
_BOXES = "n c h h; t 4:sorted; t:index<n"

FAMILIES = (
    # Elementwise
    Family(r"and|or|xor|not", ["a b:bool"]),
    Family(r"bitwise\w+", ["a b:int"]),
    Family(r"bitshift", ["a b:int.uint32"], {"direction": "LEFT"}),
    Family(r"mod", ["a b"], {"fmod": 1}),
    Family(r"castlike", ["a b; 1:signed.float16"]),
    Family(r"bitcast", ["a b"], {"to": 6}),
    Family(r"dropout", ["a b"], {"ratio": 0.5, "training_mode": True}),
    Family(r"cum(sum|prod)", ["a b:one"], {"axis": 1}),
    # Layout and indexing
    Family(r"expand", ["a 1"], {"shape": "=a b"}),
    Family(r"slice", ["a b"], {"starts": [1, 1], "ends": "=a b"}),
    Family(r"split", ["a b"], {"num_outputs": 2}),
    Family(r"pad", ["a b"], {"pads": [1, 1, 1, 1]}),
    Family(r"centercroppad", ["a b"], {"shape": "=a/2 2*b"}),
    Family(r"depthtospace|spacetodepth", IMAGES[:1], {"blocksize": 2}),
    Family(r"col2im", ["n 4*c h*h"], {"image_shape": "=h+1 h+1", "block_shape": [2, 2]}),
    Family(r"compress", ["a b; a:bool"], {"axis": 0}),
    Family(r"gather|arrayfeatureextractor", ["a b; a:index<a"]),
    Family(r"gathernd|scatternd", ["a b; a 1:index<a; a b"]),
    Family(r"tensorscatter", ["n c t h; n c t/2 h"]),
    Family(r"onehot", ["a:index<b; 2:sorted"], {"depth": "=b"}),
    Family(r"reversesequence", ["a b; b:count<a"]),
    Family(r"topk", ["a b"], {"K": "=b/4"}),
    # Generators
    Family(r"constantofshape", ["2:list<a b"]),
    Family(r"range", [":count.float32<0; :count.float32<l; :count.float32<1"]),
    Family(r"\w+window", [], {"size": "=l"}),
    # Images
    Family(r"resize", IMAGES[:1], {"sizes": "=n c 2*h 2*h", "mode": "linear"}),
    Family(r"affinegrid", ["n 2 3"], {"size": "=n c 2*h 2*h"}),
    Family(r"gridsample", ["n c h h; n h h 2"]),
    Family(r"deformconv", ["n c h h; c c 3 3; n 18 h h"], {"pads": [1, 1, 1, 1]}),
    Family(r"lrn", IMAGES[:1], {"size": 5}),
    Family(r"maxunpool", ["n c h h; n c h h:index<n*c*h*h"], {"kernel_shape|strides": [2, 2]}),
    Family(r"maxroipool", ["n c h h; t 5:unit"], {"pooled_shape": [2, 2]}),
    Family(r"roialign", [_BOXES], {"output_(height|width)": 7, "spatial_scale": "=h"}),
    Family(r"nonmaxsuppression", ["n t 4; n c t:unit"], {r"max_\w+": "=t", "iou_threshold": 0.5}),
    Family(r"meanvariancenormalization", IMAGES[:1]),
    # Recurrence, attention and losses
    *(
        Family(name, [f"t n c; 1 {gates}*c c; 1 {gates}*c c"], {"hidden_size": "=c"})
        for name, gates in (("rnn", 1), ("gru", 3), ("lstm", 4))
    ),
    Family(r"attention", ["n 4 t c"]),
    Family(r"rotaryembedding", ["n 4 t 2*c; n t c; n t c"]),
    Family(r"negativeloglikelihoodloss|softmaxcrossentropyloss", ["a b:logs; a:index<b"]),
    # Quantisation
    Family(r"quantizelinear", [f"a b; {_QUANTISED}"]),
    Family(r"dequantizelinear", [f"a b:byte; {_QUANTISED}"]),
    Family(r"matmulinteger", ["2*s 2*s:byte"]),
    Family(r"convinteger", ["n c h h:byte; c c 3 3:byte"]),
    Family(r"qlinearmatmul", [f"2*s 2*s:byte; {_QUANTISED}; " * 2 + _QUANTISED]),
    Family(
        r"qlinearconv", [f"n c h h:byte; {_QUANTISED}; c c 3 3:byte; {_QUANTISED}; {_QUANTISED}"]
    ),
    # Signals
    Family(r"dft", ["a b 1"]),
    Family(r"stft", ["1 l 1"], {"frame_step": "=t/2", "frame_length": "=t"}),
    Family(
        r"melweightmatrix",
        [],
        {
            "num_mel_bins": "=h",
            "dft_length": "=8*a",
            "sample_rate": 16_000,
            "lower.*": 0,
            "upper.*": 4000,
        },
    ),
    # Classical machine learning
    Family(r"scaler", ["a b"], {"offset|scale": [0.5]}),
    Family(r"imputer", ["a b"], {"imputed_value_floats": [0.5]}),
    Family(r"onehotencoder", ["l:index<8"], {"cats_int64s": list(range(8))}),
    Family(r"linearregressor", ["l/8 8"], {"coefficients": [0.5] * 8}),
)
