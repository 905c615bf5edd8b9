// What a pass changed. An edited line is above its new form, with the tokens that differ marked.

import { useMemo, useState } from "./vendor/hooks.js";
import { counted, px, runningSums } from "./format.js";
import { LINE_HEIGHT, listing, useLongLines } from "./lines.js";
import { classes, html } from "./parts.js";
import { Rows } from "./rows.js";
import { coloured, matchesIn } from "./tokens.js";

const CONTEXT = 3;

/** Each line as `{kind, old, new, text, marks}`, or `{skipped, run}` for unchanged lines that are folded. */
function rowsOf({ old, new: now, rows: runs, marks }, unfolded) {
  const rows = [];
  let [before, after, edits] = [0, 0, 0];
  for (const [run, [kind, count]] of runs.entries()) {
    const [head, tail] = [run === 0 ? 0 : CONTEXT, run === runs.length - 1 ? 0 : CONTEXT];
    const folds = kind === "same" && count > head + tail + 1 && !unfolded.has(run);
    for (let index = 0; index < count; index++) {
      if (kind === "same") {
        if (!folds || index < head || index >= count - tail)
          rows.push({ kind, old: before, new: after, text: now[after] });
        else if (index === head) rows.push({ skipped: count - head - tail, run, text: "" });
        [before, after] = [before + 1, after + 1];
        continue;
      }
      const [oldMarks, newMarks] = kind === "edited" ? marks[edits++] : [];
      if (kind !== "added") rows.push({ kind: "removed", old: before, text: old[before++], marks: oldMarks });
      if (kind !== "removed") rows.push({ kind: "added", new: after, text: now[after++], marks: newMarks });
    }
  }
  return rows;
}

/** It opens on the first changed line that `pattern` matches, if there is one. */
export function Diff({ diff, pattern }) {
  const [unfolded, setUnfolded] = useState(new Set());
  const [{ width }, setSize] = useState({ width: 0 });
  const long = useLongLines();
  const digits = String(Math.max(diff.old.length, diff.new.length)).length;
  const { columns, heightOf, style } = listing(width, 2 * digits + 1, true);
  const rows = useMemo(() => rowsOf(diff, unfolded), [diff, unfolded]);
  const keyOf = (row) => `${row.old} ${row.new} ${row.run}`;
  // An edited line is never cut, since its change may be anywhere.
  const lengthOf = (row) => (row.marks ? row.text.length : long.lengthOf(keyOf(row), row.text));
  const tops = useMemo(
    () => runningSums(rows.length, (index) => heightOf(lengthOf(rows[index]))),
    [rows, columns, long.whole],
  );
  const isMatch = (row) => pattern && row.kind !== "same" && row.text.search(pattern) >= 0;
  const target = useMemo(() => ({ index: rows.findIndex(isMatch) }), [diff, pattern, width > 0]);

  const draw = (index) => {
    const row = rows[index];
    if (row.skipped) {
      return html`<button key=${keyOf(row)} class="hx-skipped" style=${{ height: px(LINE_HEIGHT) }}
        onClick=${() => setUnfolded(new Set(unfolded).add(row.run))}>
          ${counted(row.skipped, "unchanged line")}</button>`;
    }
    const lineNumber = (side) => String(side === undefined ? "" : side + 1).padStart(digits);
    const text = row.marks ? row.text : long.shown(keyOf(row), row.text);
    return html`<div key=${keyOf(row)} class=${classes("hx-line", `hx-${row.kind}`, isMatch(row) && "hx-match")}
      style=${{ minHeight: px(tops[index + 1] - tops[index]) }}>
      <span class="hx-gutter"><span>${lineNumber(row.old)} ${lineNumber(row.new)}</span><b>
        ${{ added: "+", removed: "−" }[row.kind]}</b></span>
      <span class="hx-text">
        ${coloured(text, row.marks ?? matchesIn(text, pattern))}${!row.marks && long.rest(keyOf(row), row.text)}</span>
    </div>`;
  };
  return html`<${Rows} class="hx-code hx-wraps" style=${style} aria-label="Changes" tops=${tops} row=${draw}
    target=${target} onSize=${setSize} />`;
}
