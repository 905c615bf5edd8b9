// Colours for a line of IR.

import { html } from "./parts.js";

const NAME = String.raw`[\w$.-]+`;
const STRING = String.raw`"[^"\\]*(?:\\.[^"\\]*)*"?`;
const KINDS = {
  comment: "//.*",
  value: String.raw`%${NAME}(?:[#:]\d+\b)?`,
  symbol: String.raw`@(?:${STRING}|[\w$.]+)|\^${NAME}`,
  string: STRING,
  attribute: `#${NAME}`,
  type: String.raw`!${NAME}|\b(?:tensor|memref|vector)<[\w?*]+>?|\b(?:[su]?i\d+|b?f\d+\w*|index)\b(?![.(])`,
  op: String.raw`\b[a-z_]\w*\.[\w.]+(?![\w.]| =)`,
  number: String.raw`(?<![\w.])-?(?:0x[0-9A-Fa-f]+|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)`,
};
const NAMES = Object.keys(KINDS);
const TOKEN = new RegExp([...Object.values(KINDS).map((pattern) => `(${pattern})`), String.raw`\w+`].join("|"), "g");

/** The whole line as `{kind, start, text}`. Text between tokens has no kind. */
export function tokensOf(line) {
  const tokens = [];
  let start = 0;
  for (const match of line.matchAll(TOKEN)) {
    const kind = NAMES.find((_, group) => match[group + 1] !== undefined);
    if (!kind) continue;
    if (match.index > start) tokens.push({ start, text: line.slice(start, match.index) });
    tokens.push({ kind, start: match.index, text: match[0] });
    start = match.index + match[0].length;
  }
  if (start < line.length) tokens.push({ start, text: line.slice(start) });
  return tokens;
}

function marked({ start, text }, marks) {
  const pieces = [];
  let done = 0;
  for (let index = 0; index < marks.length; index += 2) {
    const [from, to] = [Math.max(marks[index] - start, 0), Math.min(marks[index + 1] - start, text.length)];
    if (from >= to) continue;
    pieces.push(text.slice(done, from), html`<mark>${text.slice(from, to)}</mark>`);
    done = to;
  }
  return pieces.length ? [...pieces, text.slice(done)] : text;
}

/** `marks` has the start and end of each stretch to mark. `valueProps` may add to a value's element. */
export function coloured(line, marks = [], valueProps) {
  return tokensOf(line).map((token) => {
    if (!token.kind) return marked(token, marks);
    const props = token.kind === "value" ? valueProps?.(token) : undefined;
    return html`<span class=${`hx-${token.kind}`} ...${props}>${marked(token, marks)}</span>`;
  });
}

/** Where a global pattern matches, as marks. */
export function matchesIn(line, pattern) {
  return pattern ? [...line.matchAll(pattern)].flatMap((match) => [match.index, match.index + match[0].length]) : [];
}
