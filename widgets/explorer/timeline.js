// What the panes of memory and time share: an axis that zooms and pans, and blocks drawn along it.

import { useLayoutEffect, useState } from "./vendor/hooks.js";
import { clamp, px } from "./format.js";
import { drag, html, onKeys, Zoom, zoomKeys } from "./parts.js";

export const AXIS_HEIGHT = 20;
const RIGHT_MARGIN = 14;
const LABEL_CHARACTER = 6.1;

/** From 0 to `total`, drawn from `left`. It zooms in as far as `least`, and pans to keep `focus` in view. */
export function useAxis({ total, least, left, width, focus }) {
  const [view, setView] = useState(null);
  const [from, span] = view ?? [0, total];
  const scale = Math.max(width - left - RIGHT_MARGIN, 1) / span;
  const show = (start, wanted) => setView([clamp(start, 0, total - wanted), wanted]);
  const isInView = focus >= from && focus <= from + span;
  useLayoutEffect(() => void (focus !== undefined && !isInView && show(focus - span / 2, span)), [focus]);
  return {
    from,
    to: from + span,
    scale,
    left,
    right: left + span * scale,
    x: (value) => left + (value - from) * scale,
    at: (x) => from + (x - left) / scale,
    panBy: (pixels) => show(from + pixels / scale, span),
    reset: () => setView(null),
    zoomBy(factor, about = isInView ? focus : from + span / 2) {
      const wanted = clamp(span / factor, Math.min(least, total), total);
      show(about - ((about - from) * wanted) / span, wanted);
    },
  };
}

/** Round values, about 80 pixels apart. */
export function ticksOf(axis, leastStep = 0) {
  const rough = Math.max(80 / axis.scale, leastStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const ticks = [];
  for (let count = Math.ceil(axis.from / step); count * step < axis.to; count++) ticks.push(count * step);
  return ticks;
}

/** A block from `start` to `end` on the axis, cut to what is in view, and never too small to see. */
export function blockAt(axis, start, end, y, height, rest) {
  const x = Math.max(axis.x(start), axis.left);
  const width = Math.min(axis.x(end), axis.right) - x;
  const inset = (size) => (size > 4 ? 1 : 0);
  return { x, y, width: Math.max(width - inset(width), 1), height: Math.max(height - inset(height), 1.5), ...rest };
}

const outline = ({ x, y, width, height }) =>
  `M${x.toFixed(1)} ${y.toFixed(1)}h${width.toFixed(1)}v${height.toFixed(1)}h${-width.toFixed(1)}z`;

/** Blocks with one `look` are one path, so that thousands draw at once. A label is left out if it does not fit. */
export function Blocks({ blocks }) {
  const fits = ({ label, width, height }) => label && height >= 12 && label.length * LABEL_CHARACTER + 8 <= width;
  const looks = [...Map.groupBy(blocks, ({ look }) => look)].sort(
    ([a], [b]) => a.includes("hx-linked") - b.includes("hx-linked"),
  );
  return html`${looks.map(([look, own]) =>
    html`<path key=${look} class=${`hx-block ${look}`} d=${own.map(outline).join("")} />`)}
    ${blocks.filter(fits).map(({ x, y, height, label }) =>
      html`<text class="hx-block-label" x=${x + 4} y=${y + height / 2}>${label}</text>`)}`;
}

export function blockUnder(blocks, x, y) {
  const isNear = (slack) => (block) =>
    x >= block.x - slack &&
    x <= block.x + block.width + slack &&
    y >= block.y - slack &&
    y <= block.y + block.height + slack;
  return blocks.findLast(isNear(0)) ?? blocks.findLast(isNear(2));
}

/** `pick` takes a point, and gives `{selection, lines}` for what is there: what a click selects, and its tip. */
export function Timeline({ label, sized: [ref, size], height = size.height, axis, pick, select, keys, children }) {
  const [tip, setTip] = useState(null);
  const pointOf = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  };
  const onWheel = (event) => {
    const sideways = event.shiftKey
      ? event.deltaX || event.deltaY
      : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
    if (event.ctrlKey || event.metaKey) axis.zoomBy(Math.exp(-event.deltaY / 200), axis.at(pointOf(event)[0]));
    else if (sideways) axis.panBy(sideways);
    else return;
    event.preventDefault();
  };
  const onPointerDown = (event) => {
    const picked = pick(...pointOf(event));
    drag(event, { onMove: (right) => axis.panBy(-right), onClick: () => picked && select(picked.selection) });
  };
  const onPointerMove = (event) => {
    const [x, y] = pointOf(event);
    const lines = !event.buttons && pick(x, y)?.lines;
    setTip(lines && { x, y, lines });
  };
  const across = tip && (tip.x > size.width / 2 ? { right: px(size.width - tip.x + 12) } : { left: px(tip.x + 12) });
  return html`<div class="hx-tools"><${Zoom} ...${axis} /></div>
    <div class="hx-timeline" ref=${ref} tabindex="0" aria-label=${label}
      onKeyDown=${onKeys({ ...keys, ...zoomKeys(axis) })}>
      ${
        size.width > 0 &&
        html`<svg width=${size.width} height=${height} onWheel=${onWheel} onPointerDown=${onPointerDown}
        onPointerMove=${onPointerMove} onPointerLeave=${() => setTip(null)}>${children}</svg>`
      }
      ${
        tip &&
        html`<div class="hx-tip" style=${{ ...across, top: px(clamp(tip.y - 24, 0, height - 76)) }}>
        ${tip.lines.map((line) => html`<div>${line}</div>`)}
      </div>`
      }
    </div>`;
}
