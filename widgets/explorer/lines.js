// What the panes of IR and of diffs share: the size of their text, and the cut of a very long line.

import { useState } from "./vendor/hooks.js";
import { number } from "./format.js";
import { html } from "./parts.js";

export const LINE_HEIGHT = 18;
const FONT = "12px ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace";
const LONGEST_SHOWN = 1200;
const BUTTON_COLUMNS = 28;

export const CHARACTER_WIDTH = (() => {
  const context = Object.assign(document.createElement("canvas").getContext("2d"), { font: FONT });
  return context.measureText("0".repeat(100)).width / 100;
})();

/** The style of a listing, and how many characters fit on a row of it. */
export function listing(width, gutterColumns, wraps) {
  const gutter = Math.ceil(gutterColumns * CHARACTER_WIDTH) + 22;
  const columns = Math.max(Math.floor((width - gutter - 12) / CHARACTER_WIDTH), 20);
  return {
    gutter,
    columns,
    heightOf: (length) => LINE_HEIGHT * (wraps ? Math.max(Math.ceil(length / columns), 1) : 1),
    style: { font: FONT, lineHeight: `${LINE_HEIGHT}px`, "--gutter": `${gutter}px`, "--columns": columns },
  };
}

/** Lines are cut until the reader asks for the rest, or a search or a change leads there. */
export function useLongLines() {
  const [whole, setWhole] = useState(new Set());
  const open = (key) => setWhole((old) => new Set(old).add(key));
  const isCut = (key, line) => line.length > LONGEST_SHOWN && !whole.has(key);
  return {
    whole,
    openTo: (key, column) => column >= LONGEST_SHOWN && open(key),
    lengthOf: (key, line) => (isCut(key, line) ? LONGEST_SHOWN + BUTTON_COLUMNS : line.length),
    shown: (key, line) => (isCut(key, line) ? line.slice(0, LONGEST_SHOWN) : line),
    rest: (key, line) =>
      isCut(key, line) &&
      html`<button class="hx-dots" onClick=${() => open(key)}>
        ${number(line.length - LONGEST_SHOWN)} more characters</button>`,
  };
}
