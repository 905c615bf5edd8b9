// The graph of a call: its commands, and the tensors that go from each writer to its readers.

import { useLayoutEffect, useMemo, useRef, useState } from "./vendor/hooks.js";
import { bytes, clamp, counted, duration, lastAtMost, number, px } from "./format.js";
import { edgePath, edgesThrough, layOut } from "./layout.js";
import { classes, drag, html, IconButton, onKeys, Toggle, useSize, Zoom, zoomKeys } from "./parts.js";

const [LEAST_ZOOM, LEAST_FIT, MOST_FIT, MOST_ZOOM] = [0.12, 0.7, 0.92, 2];
const [MARGIN, COLUMN_WIDTH] = [100, 180];

/** Short labels for what a command reads that no edge shows. */
function inputLabels(call, node) {
  const given = call.inputsOf(call.commands[node.first]).filter(({ writer }) => writer === null);
  const buffers = given.map(({ buffer }) => call.buffers[buffer]);
  const labels = new Set(
    buffers.map(({ name, isWeights }) => (isWeights ? "weights" : name.replace("argument", "arg"))),
  );
  for (const { tensors } of node.farEdges) labels.add(`from ${call.tensors[tensors[0]].writer}`);
  return labels.size > 2 ? [[...labels][0], `+${labels.size - 1}`] : [...labels];
}

function resultText({ writes, isExact }) {
  const [result, ...others] = writes.filter(({ isUnknown }) => !isUnknown);
  if (!result) return isExact ? "writes nothing" : "writes unknown";
  return `${result.type || bytes(result.size)}${others.length ? ` +${others.length}` : ""}`;
}

function CommandNode({ call, node, ...props }) {
  const command = call.commands[node.first];
  const kept = command.writes.map(({ buffer }) => call.buffers[buffer]).find(({ lifetime }) => lifetime === "external");
  return html`<div ...${props} title=${command.name} data-command=${command.number}>
    <div><i>${command.number}</i><b>${command.kind}</b></div>
    <div>
      <code>${resultText(command)}</code>
      ${command.seconds !== null && html`<small>${duration(command.seconds)}</small>`}
    </div>
    <span class="hx-tags hx-above">${inputLabels(call, node).map((label) => html`<span>${label}</span>`)}</span>
    <span class="hx-tags hx-below">
      ${command.findings.length > 0 && html`<span class="hx-alarm">${command.findings[0].kind}</span>`}
      ${kept && html`<span>${kept.name}</span>`}
    </span>
  </div>`;
}

function StackNode({ call, node, ...props }) {
  const { from, to } = node.stack;
  const findings = call.findings.filter(
    ({ command }) => command !== null && node.first <= command && command < node.end,
  );
  const last = node.end - 1;
  return html`<div ...${props}>
    <div><b>${to - from === 1 ? `Layer ${to}` : `Layers ${number(from + 1)}–${number(to)}`}</b></div>
    <div><code>${node.first === last ? `command ${last}` : `commands ${node.first}–${last}`}</code></div>
    ${findings.length > 0 &&
      html`<span class="hx-tags hx-below"><span class="hx-alarm">${counted(findings.length, "finding")}</span></span>`}
  </div>`;
}

/** Its label stays in view for as long as it does. */
function Frame({ frame, layers, viewTop, onTurn }) {
  const { layer, top, bottom } = frame;
  return html`<div class="hx-frame" style=${{ top: px(top), height: px(bottom - top) }}>
    <div style=${{ top: px(clamp(viewTop - top, 0, bottom - top - 36)) }}
      onPointerDown=${(event) => event.stopPropagation()}>
      <b>Layer ${number(layer + 1)}</b> of ${number(layers.repeats)}
      ${
        onTurn &&
        html`
        <${IconButton} icon="previous" label="Previous layer" disabled=${layer === 0}
          onClick=${() => onTurn(layer - 1)} />
        <${IconButton} icon="next" label="Next layer" disabled=${layer === layers.repeats - 1}
          onClick=${() => onTurn(layer + 1)} />`
      }
    </div>
  </div>`;
}

/** Which layer of each repeated group is drawn: the last in which a command was selected. */
function useShownLayers(call, selected) {
  const shown = useMemo(() => call.layers.map(() => 0), [call]);
  for (const [group, { first, length, repeats }] of call.layers.entries()) {
    const layer = Math.floor((selected - first) / length);
    if (layer >= 0 && layer < repeats) shown[group] = layer;
  }
  return shown;
}

export function Graph({ call, selection, lit, found, select, commandKeys }) {
  const [ref, size] = useSize();
  const [top, setTop] = useState(0);
  const [chosenZoom, setZoom] = useState(null);
  const [folds, setFolds] = useState(true);
  const anchor = useRef(null);
  const shown = useShownLayers(call, selection.command);
  // Side by side says that commands are independent, which is not known without their tensors.
  const mostInRow = call.tensors.length ? clamp(Math.floor(size.width / COLUMN_WIDTH), 2, 4) : 1;
  const layout = useMemo(
    () => layOut(call, (group) => (folds ? shown[group] : null), mostInRow),
    [call, folds && shown.join(), mostInRow],
  );
  const zoom = chosenZoom ?? clamp(size.width / layout.width, LEAST_FIT, MOST_FIT);
  const indent = Math.max((size.width - layout.width * zoom) / 2, 0);
  const selected = layout.nodeOf[selection.command];

  const scrollTo = (x, y) => {
    ref.current.scrollTo(x, y);
    setTop(ref.current.scrollTop);
  };
  useLayoutEffect(() => scrollTo((layout.width * zoom - size.width) / 2, ref.current.scrollTop), [call, size.width]);
  useLayoutEffect(() => {
    if (!selected || !size.height) return;
    const { scrollLeft, scrollTop } = ref.current;
    const [x, y] = [(selected.x - layout.left) * zoom, (selected.row.y + selected.height / 2) * zoom];
    const keeping = (at, start, room, half) => (at - half < start || at + half > start + room ? at - room / 2 : start);
    scrollTo(
      keeping(x, scrollLeft, size.width, (selected.width / 2) * zoom),
      keeping(y, scrollTop, size.height, 40 * zoom),
    );
  }, [selection, layout, size.height]);
  useLayoutEffect(() => {
    const { x, y, left, top: above } = anchor.current ?? {};
    if (anchor.current) scrollTo(x * zoom + indent - left, y * zoom - above);
    anchor.current = null;
  }, [zoom]);

  /** Keeps the point at `left` and `above` in the pane where it is. */
  const zoomTo = (next, left = size.width / 2, above = size.height / 2) => {
    const { scrollLeft, scrollTop } = ref.current;
    anchor.current = { x: (scrollLeft + left - indent) / zoom, y: (scrollTop + above) / zoom, left, top: above };
    setZoom(next && clamp(next, LEAST_ZOOM, MOST_ZOOM));
  };
  const zooming = { zoomBy: (factor) => zoomTo(zoom * factor), reset: () => zoomTo(null) };
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const box = ref.current.getBoundingClientRect();
    zoomTo(zoom * Math.exp(-event.deltaY / 300), event.clientX - box.left, event.clientY - box.top);
  };
  const pressing = (next) => (event) => {
    if (event.target === ref.current) return; // That is its scroll bar.
    event.stopPropagation();
    const { scrollLeft, scrollTop } = ref.current;
    drag(event, {
      onMove: (right, below) => scrollTo(scrollLeft - right, scrollTop - below),
      onClick: () => select(next),
    });
  };
  /** The command in another layer that has the place of the selected one. */
  const inLayer = (group, layer) => {
    const { first, length, repeats } = call.layers[group];
    const offset = selection.command - first;
    return { command: first + layer * length + (offset >= 0 && offset < length * repeats ? offset % length : 0) };
  };

  const [from, to] = [top / zoom - MARGIN, (top + size.height) / zoom + MARGIN];
  const [firstRow, lastRow] = [Math.max(lastAtMost(layout.tops, from), 0), lastAtMost(layout.tops, to)];
  const holds = (node, commands) =>
    node.stack ? [...commands].some((n) => n !== null && node.first <= n && n < node.end) : commands.has(node.first);
  const drawNode = (node) => {
    const { stack } = node;
    const command = call.commands[node.first];
    const look = classes(
      "hx-node",
      stack ? "hx-stack" : command.colour,
      node === selected && "hx-selected",
      holds(node, lit.commands) && "hx-linked",
      found && !holds(node, found) && "hx-dimmed",
      !stack && command.findings.length && "hx-faulty",
    );
    const next = stack ? inLayer(stack.group, stack.from === 0 ? stack.to - 1 : stack.from) : { command: node.first };
    const style = {
      left: px(node.x - node.width / 2 - layout.left),
      top: px(node.row.y),
      width: px(node.width),
      height: px(node.height),
    };
    return html`<${stack ? StackNode : CommandNode} key=${node.first} call=${call} node=${node} class=${look}
      style=${style} onPointerDown=${pressing(next)} />`;
  };
  const isLit = (edge) =>
    selection.tensors ? edge.tensors.some((id) => lit.tensors.has(id)) : edge.from === selected || edge.to === selected;
  const drawEdge = (edge) => {
    const tensors = [...new Set(edge.tensors)];
    const text = tensors.map((id) => `${call.tensors[id].type} ${call.rangeText(call.tensors[id])}`).join("\n");
    const path = edgePath(layout, edge);
    return html`<g key=${`${edge.from.first} ${edge.to.first}`}
      class=${classes("hx-edge", isLit(edge) && "hx-linked", !edge.isSure && "hx-unsure")}
      onPointerDown=${pressing({ command: edge.to.stack ? call.tensors[tensors[0]].writer : edge.to.first, tensors })}>
      <title>${text}</title><path d=${path} /><path d=${path} />
    </g>`;
  };
  const drawFrame = (
    frame,
  ) => html`<${Frame} key=${folds ? frame.group : frame.top} frame=${frame} layers=${call.layers[frame.group]}
    viewTop=${top / zoom} onTurn=${folds && ((layer) => select(inLayer(frame.group, layer)))} />`;

  return html`<div class="hx-tools">
      ${call.layers.length > 0 && html`<${Toggle} isOn=${folds} onClick=${() => setFolds(!folds)}>Fold layers<//>`}
      <${Zoom} ...${zooming} />
    </div>
    <div class="hx-graph" ref=${ref} tabindex="0" aria-label="Graph of commands"
      onScroll=${(event) => setTop(event.target.scrollTop)}
      onWheel=${onWheel} onPointerDown=${pressing({})} onKeyDown=${onKeys({ ...commandKeys, ...zoomKeys(zooming) })}>
      <div style=${{ width: px(layout.width * zoom + indent), height: px(layout.height * zoom) }}>
        <div class="hx-canvas"
          style=${{ width: px(layout.width), transform: `translateX(${indent}px) scale(${zoom})` }}>
          ${layout.frames.filter((frame) => frame.bottom > from && frame.top < to).map(drawFrame)}
          <svg style=${{ top: px(from) }} width=${layout.width} height=${to - from}
            viewBox=${`${layout.left} ${from} ${layout.width} ${to - from}`}>
            ${edgesThrough(layout, firstRow, lastRow)
              .sort((a, b) => isLit(a) - isLit(b))
              .map(drawEdge)}
          </svg>
          ${layout.rows
            .slice(firstRow, lastRow + 1)
            .flatMap(({ nodes }) => nodes)
            .map(drawNode)}
        </div>
      </div>
    </div>`;
}
