// A pane of IR: folds, search, and the definition and uses of a value.

import { useLayoutEffect, useMemo, useState } from "./vendor/hooks.js";
import { counted, lastAtMost, literally, px, runningSums } from "./format.js";
import { CHARACTER_WIDTH, LINE_HEIGHT, listing, useLongLines } from "./lines.js";
import { classes, html, onKeys, Search, Some, stepAmong, Toggle } from "./parts.js";
import { Rows } from "./rows.js";
import { coloured, matchesIn } from "./tokens.js";

/** `folds` maps the first row of each folded region to its closing row, which stays in view. */
function unfoldedRows(count, folds) {
  const rows = [];
  for (let row = 0; row < count; row = Math.max(folds.get(row) ?? 0, row + 1)) rows.push(row);
  return rows;
}

/** The colour for each mention of the value that these rows define, by its position. */
function tintsOf(source, tinted) {
  const tints = new Map();
  for (const { row, colour } of tinted) {
    const [first] = row >= 0 ? source.valuesIn(row) : [];
    const value = first && source.scopes.value(first.start, first.text, source.scopes.at(first.start));
    for (const { start } of value ? [value.definition, ...value.uses] : []) tints.set(start, colour);
  }
  return tints;
}

/** The indent that a view of `count` rows from `first` can scroll past, with no loss but closing braces. */
function sharedIndent(lines, first, count) {
  const start = Math.max(Math.min(first, lines.length - count), 0);
  const indents = lines.slice(start, start + count).map((line) => line.search(/[^\s}]/));
  return Math.min(...indents.filter((indent) => indent >= 0), 40);
}

function nextValue(source, rows, from, step) {
  const isBeyond = ({ start }) => (start - from) * step > 0;
  for (let index = Math.max(lastAtMost(rows, source.rowAt(from)), 0); index in rows; index += step) {
    const beyond = source.valuesIn(rows[index]).filter(isBeyond);
    if (beyond.length) return beyond.at(step > 0 ? 0 : -1);
  }
}

function ValueStatus({ source, value, goTo }) {
  const link = ({ start }) =>
    html` <button onClick=${() => goTo(start)}>${source.lineOfRow(source.rowAt(start)) || "↑"}</button>`;
  const uses = [...new Map(value.uses.map((use) => [source.rowAt(use.start), use])).values()];
  return html`<div class="hx-value-status" role="status">
    <code>${value.text}</code> is defined on line${link(value.definition)} and ${uses.length ? "used on" : "not used"}
    <${Some} key=${value.definition.start} items=${uses} first=${12}>${link}<//>
  </div>`;
}

/**
 * Each new `focus`, which is `{row}`, is shown and marked. `notes` maps a row to the kinds of its findings.
 * `tinted` has `{row, colour}` for the rows that define a binding's subspan.
 */
export function Code({ source, focus, notes, tinted, children }) {
  const [folds, setFolds] = useState(new Map());
  const [wraps, setWraps] = useState(false);
  const [{ width, height }, setSize] = useState({ width: 0, height: 0 });
  const [search, setSearch] = useState({ query: "", pattern: null, rows: [], row: -1 });
  const [value, setValue] = useState(null);
  const [cursor, setCursor] = useState(null);
  const [wanted, setWanted] = useState(null);
  const long = useLongLines();

  const { lines, starts } = source;
  const { columns, gutter, heightOf, style } = listing(width, String(lines.length).length, wraps);
  const rows = useMemo(() => unfoldedRows(lines.length, folds), [source, folds]);
  const [tops, longest] = useMemo(() => {
    const lengths = rows.map((row) => long.lengthOf(row, lines[row]));
    return [runningSums(rows.length, (index) => heightOf(lengths[index])), lengths.reduce((a, b) => Math.max(a, b))];
  }, [rows, wraps && columns, long.whole]);
  const target = useMemo(() => wanted && { ...wanted, index: lastAtMost(rows, wanted.row) }, [wanted]);
  const tints = useMemo(() => tintsOf(source, tinted ?? []), [source, tinted]);
  const uses = useMemo(() => new Set(value?.uses.map(({ start }) => start)), [value]);

  const goTo = (position, atTop = false) => {
    const row = source.rowAt(position);
    const column = position - starts[row];
    const indent = atTop ? sharedIndent(lines, row, Math.ceil(height / LINE_HEIGHT)) : 0;
    const hides = ([first, closing]) => first < row && row < closing;
    if ([...folds].some(hides)) setFolds(new Map([...folds].filter((fold) => !hides(fold))));
    long.openTo(row, column + search.query.length + 100);
    const firstColumn = atTop || column < columns - 16 ? indent : column - columns / 3;
    setWanted({ row, atTop, scrollLeft: firstColumn * CHARACTER_WIDTH });
  };
  useLayoutEffect(() => {
    if (focus?.row >= 0) goTo(starts[focus.row], true);
    setCursor(null);
  }, [focus, height > 0]);

  const showMatch = (found, row) => {
    setSearch({ ...found, row: row ?? -1 });
    if (row !== undefined) goTo(starts[row] + Math.max(lines[row].search(found.pattern), 0));
  };
  const find = (query) => {
    const pattern = query ? new RegExp(literally(query), "gi") : null;
    const matching = pattern ? source.rowsMatching(pattern) : [];
    showMatch({ query, pattern, rows: matching }, stepAmong(matching, (wanted?.row ?? 0) - 1, 1));
  };
  const select = (mention) => {
    setCursor(mention);
    setValue(mention && source.scopes.value(mention.start, mention.text));
  };
  const walk = (step) => (event) => {
    const firstInView = rows[Math.max(lastAtMost(tops, event.currentTarget.scrollTop), 0)];
    const next = nextValue(source, rows, cursor?.start ?? starts[firstInView], step);
    if (!next) return;
    setCursor(next);
    goTo(next.start);
  };
  const toggleFold = (row) => {
    const changed = new Map(folds);
    if (!changed.delete(row)) changed.set(row, source.closingRow(row));
    setFolds(changed);
  };

  const drawRow = (index) => {
    const row = rows[index];
    const line = long.shown(row, lines[row]);
    const valueProps = ({ start: column, text }) => {
      const start = starts[row] + column;
      const isDefinition = start === value?.definition.start;
      return {
        class: classes(
          "hx-value",
          tints.has(start) && "hx-tinted",
          start === cursor?.start && "hx-cursor",
          (isDefinition || uses.has(start)) && "hx-lit",
          isDefinition && "hx-definition",
        ),
        style: { "--tint": tints.get(start) },
        onClick: () => select(value && start === cursor?.start ? null : { start, text }),
      };
    };
    const isFolded = folds.has(row);
    const look = classes(
      "hx-line",
      row === focus?.row && "hx-focus",
      row === search.row && "hx-current",
      notes?.has(row) && "hx-faulty",
    );
    return html`<div key=${row} class=${look} style=${{ minHeight: px(tops[index + 1] - tops[index]) }}>
      <span class="hx-gutter" title=${notes?.get(row)}>
        <span>${source.lineOfRow(row)}</span>
        ${source.opensRegion(row) &&
          html`<button class="hx-fold" aria-label="Fold" aria-pressed=${isFolded} onClick=${() => toggleFold(row)} />`}
      </span>
      <span class="hx-text">
        ${coloured(line, matchesIn(line, search.pattern), valueProps)}${long.rest(row, lines[row])}
        ${isFolded && html`<button class="hx-dots" onClick=${() => toggleFold(row)}>
          ${counted(Math.max(folds.get(row) - row - 1, 0), "line")}</button>`}
      </span>
    </div>`;
  };
  const keys = { ArrowLeft: walk(-1), ArrowRight: walk(1), Enter: () => select(cursor), Escape: () => select(null) };
  const toggleWrap = () => {
    setWraps(!wraps);
    if (wanted) setWanted({ ...wanted });
  };
  return html`<div class="hx-toolbar">
      ${children}
      <${Search} label="Search the IR" query=${search.query} onQuery=${find} count=${search.rows.length}
        place=${search.rows.indexOf(search.row)}
          onStep=${(step) => showMatch(search, stepAmong(search.rows, search.row, step))} />
      <${Toggle} isOn=${wraps} onClick=${toggleWrap}>Wrap<//>
    </div>
    <${Rows} class=${classes("hx-code", wraps && "hx-wraps")} style=${style} aria-label="IR" tops=${tops} row=${drawRow}
      target=${target}
      width=${wraps ? undefined : px(gutter + (longest + 16) * CHARACTER_WIDTH)} onSize=${setSize}
        onKeyDown=${onKeys(keys)} />
    ${value && html`<${ValueStatus} source=${source} value=${value} goTo=${goTo} />`}`;
}
