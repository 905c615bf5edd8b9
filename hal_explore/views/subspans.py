"""For each buffer, a byte ruler with the subspans of its bindings drawn as intervals.

Bindings have a ruler each, unless the host program binds them to one buffer. A ruler is cut into
stretches at every byte where a subspan starts or ends. A stretch in several subspans is an overlap,
and one in none is unused. A subspan whose place is not known is drawn dashed, off the ruler.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from markupsafe import Markup

from hal_explore.analysis.kernel.constants import ordinals_behind
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import Subspan
from hal_explore.analysis.program.dispatch_sites import DispatchSite
from hal_explore.analysis.program.dispatched import sharing_at, sites_of
from hal_explore.analysis.program.meanings import binding_name
from hal_explore.dialects.opaque import name_of
from hal_explore.errors import counted, listed
from hal_explore.views.buffer_view import layout_html
from hal_explore.views.html import (
    LINE,
    MONO,
    MUTED,
    SMALL,
    WARNING,
    Child,
    Picture,
    binding_colour,
    div,
    frame,
    join,
    note,
    section,
    size_text,
    span,
    tint,
)

OUR_LAYOUT = "numbered by hal_explore from the arguments, since this IR has no layout yet"
ACCESS_LABELS = {"readonly": "R", "writeonly": "W", "readwrite": "RW", "unknown": "?"}
_OPACITIES = {"readonly": 0.14, "writeonly": 0.42, "readwrite": 0.42, "unknown": 0.14}
_MOST_TICKS = 64
_NARROWEST = 0.11
"""The share of the ruler that even a short stretch gets, so that its labels fit."""


@dataclass(frozen=True)
class _Stretch:
    """Bytes in which no subspan starts or ends."""

    start: int
    end: int
    users: int
    has_gaps: bool
    """Whether one of its users has strides that may skip these bytes."""

    @property
    def remark(self) -> str:
        """Bytes that no subspan covers may hold the tensors of other kernels."""
        if self.users > 1:
            return "may overlap" if self.has_gaps else "overlap"
        return "" if self.users else "not used here"


def access_text(subspan: Subspan) -> str:
    return "access unknown" if subspan.access == "unknown" else subspan.access


def no_subspan(export: ExportFacts) -> str:
    return "no subspan" if export.has_interface else "use unknown"


def _bounds(subspan: Subspan) -> tuple[int, int] | None:
    start, end = subspan.offset, subspan.end
    return None if start is None or end is None or not 0 <= start <= end else (start, end)


def _stretches(subspans: Sequence[Subspan]) -> list[_Stretch]:
    placed = [(subspan, *bounds) for subspan in subspans if (bounds := _bounds(subspan))]
    edges = sorted({0, *(edge for _, start, end in placed for edge in (start, end))})
    stretches: list[_Stretch] = []
    for a, b in pairwise(edges):
        users = [subspan for subspan, start, end in placed if start <= a and b <= end]
        has_gaps = not all(subspan.is_row_major or _is_tiled(subspan) for subspan in users)
        stretches.append(_Stretch(a, b, len(users), has_gaps))
    return stretches


def _is_tiled(subspan: Subspan) -> bool:
    return subspan.layout is not None and subspan.layout.is_tiled


def _where(subspan: Subspan) -> str:
    if subspan.why_unplaced:
        return f"{_place(subspan)}, with an encoding whose layout is unknown"
    return f"{_place(subspan)}, {subspan.layout}" if subspan.layout else _place(subspan)


def _place(subspan: Subspan) -> str:
    if bounds := _bounds(subspan):
        size = subspan.element_type.bytes if subspan.element_type else 1
        facts = [f"bytes {bounds[0]:,} to {bounds[1]:,}"]
        if bounds[0] % size:
            facts.append(f"not aligned to its {size}-byte elements")
        if not subspan.is_row_major and not subspan.layout:
            facts.append(f"with strides {list(subspan.strides or ())}")
        if subspan.offsets_differ:
            facts.append("by the offset in its type, which the op does not repeat")
        return ", ".join(facts)
    if subspan.end is not None:
        return f"at offset {subspan.offset:,}, which is invalid"
    ordinals = sorted(ordinals_behind(subspan.op.byte_offset))
    source = (
        f"from constant{'s' if len(ordinals) > 1 else ''} {listed(ordinals)}"
        if ordinals
        else "computed in the kernel"
    )
    start = f"offset {source}" if subspan.offset is None else f"at offset {subspan.offset:,}"
    return start if subspan.byte_length is None else f"{size_text(subspan.byte_length)}, {start}"


@dataclass(frozen=True)
class _Buffer:
    """The bindings on one ruler, by flat index, each with the byte at which it starts."""

    export: ExportFacts
    starts: dict[int, int]
    subspans: Sequence[Subspan]
    """With offsets from the ruler's start."""

    def name(self, index: int) -> str:
        return binding_name(self.export, self.export.layout.bindings[index].slot)

    def index_of(self, subspan: Subspan) -> int:
        return self.export.layout.flat_index(*subspan.slot)

    @property
    def is_shared(self) -> bool:
        return len(self.starts) > 1

    @property
    def sharing(self) -> str:
        """What to say after the bindings' names."""
        later = [
            f"{self.name(index)} starts at byte {start:,}"
            for index, start in self.starts.items()
            if start
        ]
        return "; ".join(("in one buffer", *later)) if self.is_shared else ""


def _buffers(
    export: ExportFacts, subspans: Sequence[Subspan], sites: Sequence[DispatchSite] | None
) -> Iterator[_Buffer]:
    """As these dispatches bind them or, by default, as all of the export's do."""
    bindings = export.layout.bindings
    for starts in sharing_at(sites_of(export) if sites is None else sites, len(bindings)):
        own = [
            subspan if subspan.offset is None else replace(subspan, offset=start + subspan.offset)
            for index, start in starts.items()
            for subspan in subspans
            if subspan.slot == bindings[index].slot
        ]
        yield _Buffer(export, starts, own)


def subspans_text(
    export: ExportFacts, subspans: Sequence[Subspan], sites: Sequence[DispatchSite] | None = None
) -> str:
    lines = [f"Subspans of @{export.name}"]
    if export.as_written:
        lines[0] += f", in bindings {OUR_LAYOUT}"
    for buffer in _buffers(export, subspans, sites):
        title = ", ".join(
            filter(None, (" and ".join(map(buffer.name, buffer.starts)), buffer.sharing))
        )
        lines.append(f"  {title}" if buffer.subspans else f"  {title}: {no_subspan(export)}")
        for subspan in buffer.subspans:
            owner = f"{binding_name(export, subspan.slot)}: " if buffer.is_shared else ""
            lines.append(
                f"    {owner}{access_text(subspan)} {subspan.type_name}, {_where(subspan)}"
            )
        lines += [
            f"    {stretch.remark}: bytes {stretch.start:,} to {stretch.end:,}"
            for stretch in _remarkable(buffer.subspans)
        ]
    return "\n".join(lines)


def _remarkable(subspans: Sequence[Subspan]) -> list[_Stretch]:
    """The stretches to label: overlaps, and unused bytes if the place of every subspan is known."""
    all_placed = all(map(_bounds, subspans))
    return [
        stretch
        for stretch in _stretches(subspans)
        if stretch.users > 1 or (stretch.users == 0 and all_placed)
    ]


class _Ruler:
    """Maps bytes to percentages of the width.

    It is to scale, except that short stretches are widened to fit their labels. The ticks show the
    distortion.
    """

    def __init__(self, subspans: Sequence[Subspan], length: int) -> None:
        self.stretches = _stretches(subspans)
        self.end = self.stretches[-1].end if self.stretches else 0
        self.length = max(self.end, length, 1)
        sizes = [
            max((stretch.end - stretch.start) / self.length, _NARROWEST)
            for stretch in self.stretches
        ]
        total = sum(sizes) + (self.length - self.end) / self.length
        self.widths = [100 * size / total for size in sizes]

    def x(self, byte: int) -> float:
        pairs = zip(self.stretches, self.widths, strict=True)
        return sum(
            width * min(max((byte - stretch.start) / (stretch.end - stretch.start), 0), 1)
            for stretch, width in pairs
        )

    def piece(
        self, start: int, end: int, style: str, *children: Child, title: str | None = None
    ) -> Markup:
        box = f"float:left;width:{self.x(end) - self.x(start) - 0.002:.3f}%;min-height:1px;"
        return div(box, div(f"white-space:nowrap;overflow:hidden;{style}", *children), title=title)

    def tick_spacing(self, alignment: int) -> int:
        return alignment << max((self.end // alignment // _MOST_TICKS).bit_length(), 0)

    def scale(self, spacing: int, remarkable: Sequence[_Stretch]) -> Iterator[Markup]:
        ticks = [*range(0, self.end, spacing), self.end]
        edge = f"border-left:1px solid {LINE};"
        yield div(
            "overflow:hidden;margin-top:3px;",
            (
                self.piece(a, b, f"{edge}border-top:1px solid {LINE};height:4px;")
                for a, b in pairwise(ticks)
            ),
        )
        labels: list[Markup] = []
        for stretch in self.stretches:
            remark = (
                f"{stretch.remark} {size_text(stretch.end - stretch.start)}"
                if stretch in remarkable
                else ""
            )
            colour = f"color:{WARNING};font-weight:bold;" if stretch.users > 1 else ""
            shade = tint(WARNING if stretch.users else "#808690", 0.14)
            paint = f"background-color:{shade};" if remark else ""
            end = span("float:right;", f"{stretch.end:,}") if stretch.end == self.end else None
            labels.append(
                self.piece(
                    stretch.start,
                    stretch.end,
                    f"{edge}{paint}{SMALL}padding:0 3px;",
                    end,
                    f"{stretch.start:,}",
                    div(f"{colour}white-space:normal;clear:both;", remark),
                    title=remark or None,
                )
            )
        yield div("overflow:hidden;", labels)


def _interval(ruler: _Ruler, subspan: Subspan, colour: str, owner: str) -> Markup:
    """`owner` names the subspan's binding, on a ruler that has several."""
    label = (
        span("font-weight:bold;margin-right:6px;", ACCESS_LABELS[subspan.access]),
        span("margin-right:6px;", owner) if owner else None,
        " ",
        span(MONO, subspan.type_name),
    )
    detail = join(" ", span(f"{SMALL}margin-left:4px;color:inherit;", _where(subspan)))
    bounds = _bounds(subspan)
    paint = f"background-color:{tint(colour, _OPACITIES[subspan.access])};"
    paint += "border-radius:4px;padding:1px 6px;font-size:12px;"
    if not bounds or bounds[0] == bounds[1]:
        return div(
            f"{paint}background-color:transparent;border:1px dashed {colour};margin-top:3px;",
            label,
            detail,
        )
    title = f"{access_text(subspan)} {subspan.type_name}, {_where(subspan)}"
    if subspan.line:
        title += f", line {subspan.line}"
    left, right = ruler.x(bounds[0]), ruler.x(bounds[1])
    # A narrow bar has its label beside it.
    is_wide = right - left > 30
    beside = div(
        "white-space:normal;overflow:hidden;font-size:12px;padding:2px 6px;", label, detail
    )
    before = ruler.piece(
        0, bounds[0], "text-align:right;", beside if not is_wide and left > 100 - right else None
    )
    bar = ruler.piece(
        *bounds,
        f"{paint}border:1px solid {colour};white-space:normal;",
        (label, detail) if is_wide else label[0],
        title=title,
    )
    return div(
        "overflow:hidden;margin-top:3px;",
        before,
        bar,
        beside if not is_wide and left <= 100 - right else None,
    )


def _heading(buffer: _Buffer, facts: Sequence[str]) -> Markup:
    names = (
        span(
            "font-weight:bold;margin-right:8px;"
            + (f"border-bottom:3px solid {binding_colour(index)};" if buffer.is_shared else ""),
            buffer.name(index),
            **_link(index) if buffer.is_shared else {},
        )
        for index in buffer.starts
    )
    return div("", names, " ", span(SMALL, " · ".join(filter(None, (buffer.sharing, *facts)))))


def _link(index: int) -> dict[str, str]:
    return {"data_link": f"binding-{index}", "tabindex": "0"}


def _ruler_html(buffer: _Buffer, ruler: _Ruler) -> Markup:
    first = min(buffer.starts, key=buffer.starts.__getitem__)
    alignments = (
        subspan.alignment for subspan in buffer.subspans if buffer.index_of(subspan) == first
    )
    alignment = next(filter(None, alignments), None)
    spacing = ruler.tick_spacing(alignment or 4)
    facts = [
        f"base aligned to {alignment}" if alignment else "",
        f"a tick is {size_text(spacing)}" if ruler.end else "",
    ]
    intervals: list[Markup] = []
    for subspan in buffer.subspans:
        index = buffer.index_of(subspan)
        if buffer.is_shared:
            interval = _interval(ruler, subspan, binding_colour(index), buffer.name(index))
            intervals.append(div("", interval, data_link=f"binding-{index}"))
        else:
            intervals.append(_interval(ruler, subspan, binding_colour(index), ""))
    colour = LINE if buffer.is_shared else binding_colour(first)
    return div(
        f"border-left:3px solid {colour};padding:0 4px 0 10px;margin-bottom:10px;",
        _heading(buffer, facts),
        intervals or div(MUTED, no_subspan(buffer.export)),
        ruler.scale(spacing, _remarkable(buffer.subspans)) if ruler.end else None,
        **{} if buffer.is_shared else _link(first),
    )


def rulers(
    export: ExportFacts,
    subspans: Sequence[Subspan],
    sites: Sequence[DispatchSite] | None = None,
    lengths: dict[int, int] | None = None,
) -> Markup:
    """Draw a ruler for each buffer.

    `lengths` is read and updated. It has the most bytes that each ruler has had, so that a ruler
    keeps its scale as a slider moves.
    """
    lengths = {} if lengths is None else lengths
    rows: list[Markup] = []
    for number, buffer in enumerate(_buffers(export, subspans, sites)):
        ruler = _Ruler(buffer.subspans, lengths.get(number, 0))
        lengths[number] = ruler.length
        rows.append(_ruler_html(buffer, ruler))
    return join(rows)


def _layouts(export: ExportFacts, subspans: Sequence[Subspan]) -> Iterator[Markup]:
    """A picture of each tiled or padded subspan whose shape is known. The first is open."""
    drawn = [
        subspan
        for subspan in subspans
        if subspan.layout and subspan.element_type and all((n or 0) > 0 for n in subspan.shape)
    ]
    for subspan in drawn:
        title = f"{binding_name(export, subspan.slot)}: {subspan.type_name}, {_where(subspan)}"
        yield section(title, layout_html(subspan.view_type), is_open=subspan is drawn[0])


def subspans_picture(
    export: ExportFacts,
    subspans: Sequence[Subspan],
    sites: Sequence[DispatchSite] | None = None,
    *,
    remedy: str = "try .at(constants) or .explore()",
) -> Picture:
    facts = [
        f"{counted(len(subspans), 'subspan')} in {counted(len(export.layout.bindings), 'binding')}"
    ]
    if export.lowered:
        facts = [f"gone in its {name_of(export.lowered)}"]
    if export.as_written:
        facts.append(OUR_LAYOUT)
    advice = (
        None
        if all(_bounds(subspan) or subspan.why_unplaced for subspan in subspans)
        else note(f"Dashed subspans have no fixed place: {remedy}.")
    )
    return Picture(
        subspans_text(export, subspans, sites),
        frame(
            "subspans",
            f"@{export.name}",
            facts,
            rulers(export, subspans, sites),
            advice,
            _layouts(export, subspans),
        ),
    )
