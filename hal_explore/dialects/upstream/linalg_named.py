"""What each named `linalg` op computes, as a table."""

from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from hal_explore.dialects.dense import dense_array, is_dense
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import shape_of

_SPATIAL = "dhw"


@dataclass(frozen=True)
class Named:
    subscripts: str
    """Like einsum's, with the output last. `*` is the output's index. In a windowed op, each of
    `dhw` in the first operand is an output position plus a position in the second operand."""
    rule: str
    """`multiply` adds up products, less the zero points if there are four inputs. `copy` takes its
    input. Every other rule is a scalar op, named for floats, integers and complex numbers, which
    combines the inputs or, in a windowed op, the output and the first input."""
    windowed: bool = False

    @property
    def inputs(self) -> int:
        return self.subscripts.count(",")

    def maps(self, op: Operation) -> list[AffineMap]:
        terms = self.subscripts.split(",")
        if terms[-1] == "*":
            identity = AffineMap.identity(len(shape_of(op.operands[-1].type)))
            scalar = AffineMap(identity.num_dims, 0, ())
            return [identity if shape_of(operand.type) else scalar for operand in op.operands]
        if self.windowed:
            terms[1] = "".join(c.upper() if c in _SPATIAL else c for c in terms[1])
        loops = list(dict.fromkeys(terms[-1] + terms[1] + "".join(terms)))
        dims: dict[str, AffineExpr] = {c: AffineDimExpr(i) for i, c in enumerate(loops)}
        indices = [[dims[c] for c in term] for term in terms]
        spatial = [c for c in terms[0] if c in _SPATIAL and self.windowed]
        strides, dilations = (_steps(op, key, len(spatial)) for key in ("strides", "dilations"))
        for c, stride, dilation in zip(spatial, strides, dilations, strict=True):
            indices[0][terms[0].index(c)] = dims[c] * stride + dims[c.upper()] * dilation
        return [AffineMap(len(loops), 0, tuple(index)) for index in indices]


def _steps(op: Operation, key: str, count: int) -> list[int]:
    given = op.get_attr_or_prop(key)
    if given is None or not count:
        return [1] * count
    if not is_dense(given) or shape_of(given.get_type()) != (count,):
        raise error_at(op, f"{key} must be a dense list of {count} integers")
    return [int(step) for step in dense_array(given)]


_CONTRACTIONS = {
    "dot": "k,k,",
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
    "matmul": "mk,kn,mn",
    "matmul_transpose_a": "km,kn,mn",
    "matmul_transpose_b": "mk,nk,mn",
    "quantized_matmul": "mk,kn,,,mn",
    "mmt4d": "mkac,nkbc,mnab",
    "batch_matvec": "bmk,bk,bm",
    "batch_vecmat": "bk,bkn,bn",
    "batch_matmul": "bmk,bkn,bmn",
    "batch_matmul_transpose_a": "bkm,bkn,bmn",
    "batch_matmul_transpose_b": "bmk,bnk,bmn",
    "batch_reduce_matmul": "bmk,bkn,mn",
    "quantized_batch_matmul": "bmk,bkn,,,bmn",
    "batch_mmt4d": "zmkac,znkbc,zmnab",
    "contract": "mk,kn,mn",
}
_CONVOLUTIONS = {
    "conv_1d": "w,w,w",
    "conv_2d": "hw,hw,hw",
    "conv_3d": "dhw,dhw,dhw",
    "conv_1d_nwc_wcf": "nwc,wcf,nwf",
    "conv_1d_ncw_fcw": "ncw,fcw,nfw",
    "conv_2d_nhwc_hwcf": "nhwc,hwcf,nhwf",
    "conv_2d_nhwc_fhwc": "nhwc,fhwc,nhwf",
    "conv_2d_nchw_fchw": "nchw,fchw,nfhw",
    "conv_2d_ngchw_fgchw": "ngchw,fgchw,ngfhw",
    "conv_2d_ngchw_gfchw": "ngchw,gfchw,ngfhw",
    "conv_2d_nhwgc_gfhwc": "nhwgc,gfhwc,nhwgf",
    "conv_3d_ndhwc_dhwcf": "ndhwc,dhwcf,ndhwf",
    "conv_3d_ncdhw_fcdhw": "ncdhw,fcdhw,nfdhw",
    "depthwise_conv_1d_nwc_wc": "nwc,wc,nwc",
    "depthwise_conv_1d_ncw_cw": "ncw,cw,ncw",
    "depthwise_conv_1d_nwc_wcm": "nwc,wcm,nwcm",
    "depthwise_conv_3d_ndhwc_dhwc": "ndhwc,dhwc,ndhwc",
    "depthwise_conv_3d_ndhwc_dhwcm": "ndhwc,dhwcm,ndhwcm",
    "depthwise_conv_3d_ncdhw_cdhw": "ncdhw,cdhw,ncdhw",
    "depthwise_conv_2d_nhwc_hwc": "nhwc,hwc,nhwc",
    "depthwise_conv_2d_nhwc_hwcm": "nhwc,hwcm,nhwcm",
    "depthwise_conv_2d_nchw_chw": "nchw,chw,nchw",
}
_QUANTIZED = (
    *(
        f"conv_2d_{axes}"
        for axes in ("nhwc_hwcf", "nhwc_fhwc", "nchw_fchw", "ngchw_gfchw", "nhwgc_gfhwc")
    ),
    *("conv_3d_ndhwc_dhwcf", "depthwise_conv_2d_nhwc_hwc", "depthwise_conv_2d_nhwc_hwcm"),
)
_BINARY = {
    "add": "arith.addf arith.addi complex.add",
    "sub": "arith.subf arith.subi complex.sub",
    "mul": "arith.mulf arith.muli complex.mul",
    "div": "arith.divf arith.divsi complex.div",
    "div_unsigned": "arith.divf arith.divui",
    "powf": "math.powf",
    **{
        f"{name}{suffix}": f"arith.{name}imumf arith.{name}{sign}i"
        for name in ("max", "min")
        for suffix, sign in (("", "s"), ("_signed", "s"), ("_unsigned", "u"))
    },
}
_UNARY = {
    "abs": "math.absf",
    "negf": "arith.negf",
    "reciprocal": "reciprocal",
    "square": "square",
    **{
        name: f"math.{name}"
        for name in """exp log ceil floor round sqrt rsqrt tanh erf sin cos tan
        acos acosh asin asinh atan atanh log10 log1p log2""".split()  # noqa: SIM905
    },
}
ELEMENTWISE = {
    **{name: Named("*,*", rule) for name, rule in _UNARY.items()},
    **{name: Named("*,*,*", rule) for name, rule in _BINARY.items()},
    "select": Named("*,*,*,*", "arith.select"),
}
"""The kinds of `linalg.elementwise`. Earlier releases had an op for each."""
_POOLED = {
    "nhwc": "sum max min max_unsigned min_unsigned",
    "nwc": "sum max min max_unsigned min_unsigned",
    "ndhwc": "sum max min",
    "nchw": "sum max",
    "ncw": "sum max",
}


def _pool(axes: str, kind: str) -> Named:
    window = "".join(axis for axis in axes if axis in _SPATIAL)
    return Named(
        f"{axes},{window},{axes}", _BINARY["add" if kind == "sum" else kind], windowed=True
    )


NAMED = {
    f"linalg.{name}": named
    for name, named in (
        ("fill", Named(",*", "copy")),
        ("copy", Named("*,*", "copy")),
        *ELEMENTWISE.items(),
        *((name, Named(terms, "multiply")) for name, terms in _CONTRACTIONS.items()),
        *((name, Named(terms, "multiply", windowed=True)) for name, terms in _CONVOLUTIONS.items()),
        *(
            (
                f"{name}_q",
                Named(",,,".join(_CONVOLUTIONS[name].rsplit(",", 1)), "multiply", windowed=True),
            )
            for name in _QUANTIZED
        ),
        *(
            (f"pooling_{axes}_{kind}", _pool(axes, kind))
            for axes, kinds in _POOLED.items()
            for kind in kinds.split()
        ),
    )
}
