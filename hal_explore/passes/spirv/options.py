"""What a shader may use, and what it must allow for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ShaderOptions:
    capabilities: tuple[str, ...] = ("Shader", "Int64", "Float64")
    """The SPIR-V capabilities that the shader may use."""
    overlapping: bool = False
    """Whether a subspan that is written may share bytes with another."""
    misaligned: bool = False
    """Whether a subspan may start part of the way through an element's width."""
    may_cut_loops: bool = False
    """Whether the driver is lavapipe, which may leave loops early. The shader must then notice."""
    has_quads: bool = False
    """Whether every subspan starts at a multiple of 16 bytes."""
    special_float_widths: tuple[int, ...] = ()
    """The widths at which the driver can keep NaN, infinity and the sign of zero."""
    subnormal_widths: tuple[int, ...] = ()
    """The widths at which it can keep subnormals. A shader that uses one asks for them all."""
