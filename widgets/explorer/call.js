// One recorded call, with what the panes look up in it, and what a selection lights up.

import { bytes, number } from "./format.js";

const KIND_COLOURS = 10;
const WEIGHTS = ["constant", "parameter"];

/** Gives each kind of kernel a class for its colour, in the order in which they are first asked for. */
export function kindColours() {
  const known = new Map([
    ["fill", "hx-plain"],
    ["copy", "hx-plain"],
  ]);
  let count = 0;
  return (kind) => {
    if (!known.has(kind)) known.set(kind, `hx-kind-${count++ % KIND_COLOURS}`);
    return known.get(kind);
  };
}

export class Call {
  constructor(data, colourOf) {
    Object.assign(this, data);
    this.buffers = data.buffers.map((buffer) => ({ ...buffer, isWeights: WEIGHTS.includes(buffer.lifetime) }));
    this.commands = data.commands.map((command, number) => {
      const named = data.names[command.name];
      return { ...command, ...named, number, colour: colourOf(named.kind), writes: [], findings: [], events: [] };
    });
    this.tensors = data.tensors.map((tensor, id) => {
      const writer = this.commands[tensor.writer];
      const buffer = this.buffers[tensor.buffer];
      const first = tensor.writer ?? tensor.readers[0];
      // What is left in a buffer that outlasts the call is still wanted.
      const isKept = writer && !tensor.readers.length && buffer.lifetime !== "transient";
      const last = tensor.isUnknown ? first : isKept ? this.commands.length - 1 : (tensor.readers.at(-1) ?? first);
      return { ...tensor, id, first, last, colour: writer?.colour ?? "hx-plain", lifetime: buffer.lifetime };
    });
    for (const tensor of this.tensors) this.commands[tensor.writer]?.writes.push(tensor);
    for (const finding of this.findings) this.commands[finding.command]?.findings.push(finding);
    for (const event of this.events) this.commands[event.before]?.events.push(event);
    this.lastEvents = this.events.filter(({ before }) => before === this.commands.length);
    this.peak = this.alive ? this.alive.indexOf(this.alive.reduce((a, b) => Math.max(a, b))) : null;
    this.isExact = this.commands.every(({ isExact }) => isExact);
    this.hasTimes = this.commands.some(({ seconds }) => seconds !== null);
  }

  inputsOf(command) {
    return [...new Set(command.reads.flatMap((read) => read.tensors))].map((id) => this.tensors[id]);
  }

  /** The transient tensors from whose writer to whose last reader a command lies, the largest first. */
  aliveAt(command) {
    const isAlive = ({ lifetime, writer, first, last }) =>
      lifetime === "transient" && writer !== null && first <= command && command <= last;
    return this.tensors.filter(isAlive).sort((a, b) => b.size - a.size);
  }

  rangeText({ buffer, start, end }) {
    return `${this.buffers[buffer].name}[${start}:${end}]`;
  }

  sizeText({ size, pieces }) {
    return pieces ? `${bytes(size)} in ${number(pieces)} pieces` : bytes(size);
  }

  /** The numbers of the commands with this number, or with this text in a name, a type or a buffer's name. */
  search(query) {
    const wanted = query.trim().toLowerCase();
    if (!wanted) return [];
    if (/^\d+$/.test(wanted) && this.commands[Number(wanted)]) return [Number(wanted)];
    const has = (text) => text.toLowerCase().includes(wanted);
    const isWanted = (operand) => has(operand.type) || has(this.buffers[operand.buffer].name);
    const found = this.commands.filter(
      ({ name, kind, reads, writes }) => has(name) || has(kind) || reads.some(isWanted) || writes.some(isWanted),
    );
    return found.map((command) => command.number);
  }

  /** For `{command, tensors, kernel}`, the tensors and the commands that it is linked to. */
  litBy(selection) {
    const command = this.commands[selection.command];
    if (selection.tensors) {
      const tensors = selection.tensors.map((id) => this.tensors[id]);
      return {
        tensors: new Set(selection.tensors),
        commands: new Set(tensors.flatMap((t) => [t.writer, ...t.readers])),
      };
    }
    if (command) {
      const inputs = this.inputsOf(command);
      return {
        tensors: new Set([...inputs, ...command.writes].map(({ id }) => id)),
        commands: new Set([...inputs.map(({ writer }) => writer), ...command.writes.flatMap(({ readers }) => readers)]),
      };
    }
    const own = this.commands.filter(({ kernel }) => kernel === selection.kernel);
    return {
      tensors: new Set(own.flatMap(({ writes }) => writes.map(({ id }) => id))),
      commands: new Set(own.map((command) => command.number)),
    };
  }
}

/** A tensor is shown with the command that writes it or, if none does, the first that reads it. */
export const selectionOf = (tensor) => ({ command: tensor.first, tensors: [tensor.id] });
