// Places a call's commands in rows, in program order, in a time that grows only with their number.
//
// A row ends when the next command needs one of its results. Edges that pass a row take a slot in it,
// and each thing in a row goes as near as it can to what feeds it.

export const NODE = { width: 176, height: 44 };
const STACK = { width: 212, height: 44 };
const GAP = { between: 16, trunk: 12, rows: 32, frame: 44, edge: 22 };
/** An edge that would pass more rows is a label on its reader, since its line could not be followed. */
const LONGEST_EDGE = 40;

/**
 * The nodes, in order. Of repeated layers, only the one that `shown` gives is drawn, in a frame, and those
 * before and after it are a stack each. Where `shown` gives null, all are drawn.
 */
function nodesOf(call, shown) {
  const nodes = [];
  const addCommands = (first, end, frame) => {
    for (let number = first; number < end; number++) nodes.push({ ...NODE, first: number, end: number + 1, frame });
  };
  let done = 0;
  for (const [group, { first, length, repeats }] of call.layers.entries()) {
    const addStack = (from, to) =>
      from < to &&
      nodes.push({ ...STACK, first: first + from * length, end: first + to * length, stack: { group, from, to } });
    const addLayer = (layer) => addCommands(first + layer * length, first + (layer + 1) * length, { group, layer });
    const layer = shown(group);
    addCommands(done, first);
    if (layer === null) {
      for (let own = 0; own < repeats; own++) addLayer(own);
    } else {
      addStack(0, layer);
      addLayer(layer);
      addStack(layer + 1, repeats);
    }
    done = first + length * repeats;
  }
  addCommands(done, call.commands.length);
  return nodes;
}

/** Gives each node its `edges`: one from each other node that writes a tensor which it reads. */
function connect(call, nodes, nodeOf) {
  for (const node of nodes) {
    const edges = new Map();
    for (const command of call.commands.slice(node.first, node.end)) {
      for (const read of command.reads) {
        for (const tensor of read.tensors.map((id) => call.tensors[id])) {
          const from = nodeOf[tensor.writer];
          if (!from || from === node) continue;
          if (!edges.has(from)) edges.set(from, { from, to: node, tensors: [], isSure: false });
          edges.get(from).tensors.push(tensor.id);
          edges.get(from).isSure ||= command.isExact && call.commands[tensor.writer].isExact;
        }
      }
    }
    node.edges = [...edges.values()];
  }
}

function rowsOf(nodes, mostInRow) {
  const rows = [];
  for (const node of nodes) {
    const row = rows.at(-1);
    const fits = row && row.nodes.length < mostInRow && row.frame === node.frame && !node.stack && !row.nodes[0].stack;
    if (!fits || node.edges.some(({ from }) => from.row === row))
      rows.push({ index: rows.length, nodes: [], frame: node.frame });
    node.row = rows.at(-1);
    node.row.nodes.push(node);
  }
  for (const node of nodes) {
    const isNear = ({ from }) => node.row.index - from.row.index <= LONGEST_EDGE;
    node.farEdges = node.edges.filter((edge) => !isNear(edge));
    node.edges = node.edges.filter(isNear);
    node.trunk = [];
    for (const { from } of node.edges) from.lastRow = node.row.index;
  }
  return rows;
}

/** Sets each slot's `x` as near to its `wanted` as their widths allow, by pooling those that collide. */
function spread(slots) {
  const pools = [];
  let offset = 0;
  for (const slot of slots) {
    slot.offset = offset + slot.width / 2;
    offset += slot.width;
    let pool = { slots: [slot], weight: slot.weight, x: slot.wanted - slot.offset };
    while (pools.length && pools.at(-1).x > pool.x) {
      const left = pools.pop();
      const weight = left.weight + pool.weight;
      pool = {
        slots: [...left.slots, ...pool.slots],
        weight,
        x: (left.x * left.weight + pool.x * pool.weight) / weight,
      };
    }
    pools.push(pool);
  }
  for (const pool of pools) for (const slot of pool.slots) slot.x = pool.x + slot.offset;
}

/** A node's `trunk` has the x at which its edges pass each row below it. */
function placeAcross(rows) {
  const xOf = (node) => node.trunk.at(-1) ?? node.x;
  let passing = [];
  for (const row of rows) {
    passing = passing.filter((node) => node.lastRow > row.index);
    const own = row.nodes.map((node) => {
      const above = node.edges.reduce((sum, { from }) => sum + xOf(from), 0) / (node.edges.length || 1);
      // The pull to the middle keeps a long graph from drifting sideways.
      return { node, order: above, wanted: above / 2, width: node.width + GAP.between, weight: 1 };
    });
    const trunks = passing.map((from) => {
      const x = xOf(from);
      return { from, order: x + (x < -1 ? -0.5 : 0.5), wanted: x, width: GAP.trunk, weight: 0.001 };
    });
    const slots = [...own, ...trunks].sort((a, b) => a.order - b.order);
    spread(slots);
    for (const { node, x } of own) node.x = x;
    for (const trunk of trunks) trunk.step = trunk.from.trunk.push(trunk.x) - 1;
    row.slots = slots;
    passing.push(...row.nodes);
  }
}

/** An edge that a wide row pushes aside goes there from its start, which saves it a bend. */
function straighten(rows) {
  for (const row of rows.toReversed()) {
    for (const slot of row.slots) {
      slot.wanted = slot.from?.trunk[slot.step + 1] ?? slot.x;
      if (slot.node) slot.weight = 1e6;
    }
    spread(row.slots);
    for (const { from, step, x } of row.slots) if (from) from.trunk[step] = x;
    row.left = row.slots[0].x - row.slots[0].width / 2;
    row.right = row.slots.at(-1).x + row.slots.at(-1).width / 2;
  }
}

/** Edges enter a node side by side, in the order in which they come. */
function placePorts({ edges, x, width, row }) {
  const comesFrom = ({ from }) => from.trunk[row.index - from.row.index - 2] ?? from.x;
  const gap = Math.min(16, width / 2 / edges.length);
  edges.sort((a, b) => comesFrom(a) - comesFrom(b));
  for (const [index, edge] of edges.entries()) edge.port = x + (index - (edges.length - 1) / 2) * gap;
}

function placeDown(rows) {
  const frames = [];
  let y = GAP.edge;
  for (const [index, row] of rows.entries()) {
    const before = rows[index - 1]?.frame;
    if (before && before !== row.frame) y += GAP.rows / 2;
    if (row.frame && row.frame !== before) {
      frames.push({ ...row.frame, top: y - 8 });
      y += GAP.frame - 8;
    }
    row.y = y;
    y += NODE.height + GAP.rows;
    if (row.frame) frames.at(-1).bottom = y - GAP.rows / 2;
  }
  return { frames, height: y };
}

export function layOut(call, shown, mostInRow) {
  const nodes = nodesOf(call, shown);
  const nodeOf = new Array(call.commands.length);
  for (const node of nodes) nodeOf.fill(node, node.first, node.end);
  connect(call, nodes, nodeOf);
  const rows = rowsOf(nodes, mostInRow);
  placeAcross(rows);
  straighten(rows);
  nodes.forEach(placePorts);
  const left = rows.reduce((least, row) => Math.min(least, row.left), -150) - GAP.edge;
  const right = rows.reduce((most, row) => Math.max(most, row.right), 150) + GAP.edge;
  return { ...placeDown(rows), rows, nodeOf, left, width: right - left, tops: rows.map(({ y }) => y) };
}

/** The edges that pass between two rows. */
export function edgesThrough({ rows }, firstRow, lastRow) {
  const readers = rows.slice(firstRow, lastRow + LONGEST_EDGE + 1).flatMap(({ nodes }) => nodes);
  return readers.flatMap(({ edges }) => edges).filter(({ from }) => from.row.index <= lastRow);
}

/** An SVG path from the writer's bottom, down its trunk, to an arrowhead at the reader's top. */
export function edgePath({ rows }, { from, to, port }) {
  let [x, y] = [from.x, from.row.y + from.height];
  let path = `M${x} ${y}`;
  const curveTo = (nextX, nextY) => {
    path += `C${x} ${(y + nextY) / 2} ${nextX} ${(y + nextY) / 2} ${nextX} ${nextY}`;
    [x, y] = [nextX, nextY];
  };
  for (let row = from.row.index + 1; row < to.row.index; row++) {
    curveTo(from.trunk[row - from.row.index - 1], rows[row].y);
    path += `V${(y += NODE.height)}`;
  }
  curveTo(port, to.row.y - 5);
  return `${path}v4m-3-4l3 4 3-4`;
}
