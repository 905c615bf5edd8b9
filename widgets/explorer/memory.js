// Memory over a call: commands across, and bytes down. Each tensor is one block, from its writer to its last reader.

import { useMemo } from "./vendor/hooks.js";
import { selectionOf } from "./call.js";
import { bytes, clamp, counted, number } from "./format.js";
import { classes, html, useSize } from "./parts.js";
import { AXIS_HEIGHT, blockAt, Blocks, blockUnder, ticksOf, Timeline, useAxis } from "./timeline.js";

const [LEFT, CHART_HEIGHT, SMALL_LANE, LANE_GAP] = [124, 42, 17, 5];
const LANE_NAMES = { constant: "weights", parameter: "weights", argument: "arguments" };
const LANE_ORDER = ["transient", "buffer", "variable", "external", "arguments", "weights"];

/** A lane for each kind of buffer, in which its buffers lie end to end. */
function lanesOf(call) {
  const nameOf = ({ lifetime }) => LANE_NAMES[lifetime] ?? lifetime;
  const tensors = Map.groupBy(call.tensors, nameOf);
  const lanes = [...Map.groupBy(call.buffers.entries(), ([, buffer]) => nameOf(buffer))].map(([name, buffers]) => {
    const lane = { name, size: 0, bases: new Map(), tensors: tensors.get(name) ?? [] };
    for (const [index, { size }] of buffers) {
      lane.bases.set(index, lane.size);
      lane.size += size;
    }
    return lane;
  });
  const rank = ({ name }) => (LANE_ORDER.includes(name) ? LANE_ORDER.indexOf(name) : 1);
  return lanes.sort((a, b) => rank(a) - rank(b));
}

/** The first lane has the room that the others leave. */
function placed(lanes, top, bottom) {
  const small = clamp((bottom - top) / 9, SMALL_LANE, 60);
  const first = Math.max(bottom - top - (lanes.length - 1) * (small + LANE_GAP), small);
  return lanes.map((lane, index) => {
    const y = index ? top + first + LANE_GAP + (index - 1) * (small + LANE_GAP) : top;
    return { ...lane, y, height: index ? small : first };
  });
}

/** Of several buffers, only those in use in view take room. */
function bytesInView(call, lane, tensors) {
  const start = tensors.reduce((least, { buffer }) => Math.min(least, lane.bases.get(buffer)), lane.size);
  const end = tensors.reduce(
    (most, { buffer }) => Math.max(most, lane.bases.get(buffer) + call.buffers[buffer].size),
    0,
  );
  return [start, Math.max(end - start, 1)];
}

function blocksOf(call, lane, axis, lookOf) {
  const tensors = lane.tensors.filter(({ first, last }) => last + 1 > axis.from && first < axis.to);
  const [start, size] = bytesInView(call, lane, tensors);
  const blocks = [];
  for (const tensor of tensors) {
    const yOf = (offset) => lane.y + clamp((lane.bases.get(tensor.buffer) + offset - start) / size, 0, 1) * lane.height;
    // What no command writes is there all along, so its blocks are where it is read.
    const spans =
      tensor.writer === null ? tensor.readers.map((reader) => [reader, reader + 1]) : [[tensor.first, tensor.last + 1]];
    const runs = tensor.runs ?? [[tensor.start, tensor.end]];
    const rest = { tensor, look: lookOf(tensor), label: runs.length === 1 && tensor.type };
    for (const [first, end] of spans.filter(([first, end]) => end > axis.from && first < axis.to)) {
      for (const [low, high] of runs) blocks.push(blockAt(axis, first, end, yOf(low), yOf(high) - yOf(low), rest));
    }
  }
  return blocks;
}

function AliveChart({ call, axis }) {
  const most = call.alive[call.peak];
  const yOf = (size) => CHART_HEIGHT - 4 - (size / most) * (CHART_HEIGHT - 20);
  let path = `M${axis.left} ${yOf(0)}`;
  for (let command = Math.floor(axis.from); command < Math.min(axis.to, call.alive.length); command++) {
    path += `V${yOf(call.alive[command]).toFixed(1)}H${Math.min(axis.x(command + 1), axis.right).toFixed(1)}`;
  }
  const x = axis.x(call.peak + 0.5);
  const isLate = x > axis.right - 110;
  return html`<text class="hx-lane-name" x="10" y=${CHART_HEIGHT - 12}>alive</text>
    <path class="hx-alive" d=${`${path}V${yOf(0)}`} />
    ${
      x >= axis.left &&
      x <= axis.right &&
      html`<g class="hx-peak">
      <circle cx=${x} cy=${yOf(most)} r="3" />
      <text x=${x + (isLate ? -6 : 6)} y="8" text-anchor=${isLate ? "end" : "start"}>peak ${bytes(most)}</text>
    </g>`
    }`;
}

function tensorTip(call, tensor) {
  const { writer, readers } = tensor;
  const may = tensor.isUnknown ? "may be " : "";
  const from = writer === null ? "written by no command" : `${may}written by ${writer}`;
  const to =
    readers.length > 4
      ? counted(readers.length, "command")
      : readers.join(", ") || (call.isExact ? "no command" : "none that is known");
  return [
    [tensor.type, call.sizeText(tensor)].filter(Boolean).join(" · "),
    call.rangeText(tensor),
    `${from}, read by ${to}`,
  ];
}

export function Memory({ call, selection, lit, found, select, commandKeys }) {
  const sized = useSize();
  const { width, height } = sized[1];
  const focus = selection.command === undefined ? undefined : selection.command + 0.5;
  const axis = useAxis({ total: call.commands.length, least: 4, left: LEFT, width, focus });
  const [top, bottom] = [call.alive ? CHART_HEIGHT : 8, height - AXIS_HEIGHT];
  const lanes = placed(
    useMemo(() => lanesOf(call), [call]),
    top,
    bottom,
  );

  const lookOf = (tensor) =>
    classes(
      tensor.colour,
      lit.tensors.has(tensor.id) && "hx-linked",
      (selection.tensors ? !lit.tensors.has(tensor.id) : found && !found.has(tensor.first)) && "hx-dimmed",
      ((tensor.pieces && !tensor.runs) || call.commands[tensor.writer]?.isExact === false) && "hx-unsure",
    );
  const blocks = lanes.flatMap((lane) => blocksOf(call, lane, axis, lookOf));

  const pick = (x, y) => {
    const { tensor } = blockUnder(blocks, x, y) ?? {};
    if (tensor) return { selection: selectionOf(tensor), lines: tensorTip(call, tensor) };
    const isOnPeak = call.alive && y < 20 && Math.abs(x - axis.x(call.peak + 0.5)) < 90;
    const command = call.commands[isOnPeak ? call.peak : Math.floor(axis.at(x))];
    if (!command || x < axis.left) return null;
    const lines = [
      `${command.number} ${command.label}`,
      ...(call.alive ? [`${bytes(call.alive[command.number])} alive`] : []),
    ];
    return { selection: { command: command.number, showsAlive: y < top }, lines };
  };
  const isInView = (command) => command !== null && command + 1 > axis.from && command < axis.to;
  const column = (look) => (command) => {
    const { x, width } = blockAt(axis, command, command + 1, 0, 0);
    return html`<rect class=${look} x=${x} y="14" width=${Math.max(width, 2)} height=${Math.max(bottom - 14, 0)} />`;
  };
  const marks = (look, commands) => html`<path class=${look}
    d=${[...commands]
      .filter(isInView)
      .map((command) => `M${axis.x(command + 0.5).toFixed(1)} ${bottom}l3.5 6h-7z`)
      .join("")} />`;
  return html`<${Timeline} label="Memory timeline" sized=${sized} axis=${axis} pick=${pick} select=${select}
    keys=${commandKeys}>
    ${lanes.map(
      (lane) => html`<g class="hx-lane" key=${lane.name}>
      <title>${counted(lane.bases.size, "buffer")}, ${number(lane.size)} bytes</title>
      <rect x=${axis.left} y=${lane.y} width=${axis.right - axis.left} height=${lane.height} rx="2" />
      <text class="hx-lane-name" x="10" y=${lane.y + 9}>${lane.name}</text>
      <text x=${axis.left - 6} y=${lane.y + 9} text-anchor="end">${bytes(lane.size)}</text>
    </g>`,
    )}
    ${[selection.command].filter(isInView).map(column("hx-column"))}
    ${call.alive && html`<${AliveChart} call=${call} axis=${axis} />`}
    <${Blocks} blocks=${blocks} />
    ${marks("hx-linked-marks", lit.commands)}${marks(
      "hx-finding-marks",
      call.findings.map(({ command }) => command),
    )}
    <text x=${axis.left - 6} y=${height - 8} text-anchor="end">command</text>
    ${ticksOf(axis, 1).map((tick) =>
      html`<text x=${axis.x(tick + 0.5)} y=${height - 8} text-anchor="middle">${tick}</text>`)}
  <//>`;
}
