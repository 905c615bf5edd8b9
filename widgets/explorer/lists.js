// The lists of a model's findings and of its kernels.

import { useMemo } from "./vendor/hooks.js";
import { clamp, counted, px, runningSums } from "./format.js";
import { classes, html, onKeys } from "./parts.js";
import { Rows } from "./rows.js";

export const ROW_HEIGHT = 24;
const FINDINGS_IN_VIEW = 2.5;

/** One of `count` rows may be `chosen`, by a click or by the arrow keys. `row` gives `{look, body}`. */
export function List({ count, chosen, choose, row, keys, ...rest }) {
  const tops = useMemo(() => runningSums(count, () => ROW_HEIGHT), [count]);
  const target = useMemo(() => ({ index: chosen }), [chosen, count]);
  const moveTo = (index) => () => count && choose(clamp(index, 0, count - 1));
  const moves = { ArrowUp: moveTo(chosen - 1), ArrowDown: moveTo(chosen + 1), Home: moveTo(0), End: moveTo(count - 1) };
  const draw = (index) => {
    const { look, body, title } = row(index);
    return html`<div key=${index} role="option" aria-selected=${index === chosen} class=${classes("hx-row", look)}
      title=${title}
      style=${{ height: px(ROW_HEIGHT) }} onClick=${() => choose(index)}>${body}</div>`;
  };
  return html`<${Rows} class="hx-list" role="listbox" tops=${tops} row=${draw} target=${target}
    onKeyDown=${onKeys({ ...moves, ...keys })} ...${rest} />`;
}

export function Findings({ findings, selection, select }) {
  const row = (index) => {
    const { kind, command, line, message } = findings[index];
    const place = command !== null ? `command ${command}` : line && `line ${line}`;
    return { title: message, body: html`<b>${kind}</b><i>${place}</i><span>${message}</span>` };
  };
  const choose = (index) => select({ command: findings[index].command ?? undefined, finding: findings[index] });
  return html`<div class="hx-findings"
    style=${{ height: px(Math.min(findings.length, FINDINGS_IN_VIEW) * ROW_HEIGHT + 1) }}>
    <b>${counted(findings.length, "finding")}</b>
    <${List} aria-label="Findings" count=${findings.length} chosen=${findings.indexOf(selection.finding)}
      choose=${choose} row=${row} />
  </div>`;
}

export function Kernels({ kernels, call, colourOf, query, chosen, select }) {
  const shown = useMemo(
    () => [...kernels.keys()].filter((n) => kernels[n].name.toLowerCase().includes(query.toLowerCase())),
    [kernels, query],
  );
  const uses = useMemo(() => call && Map.groupBy(call.commands, ({ kernel }) => kernel), [call]);
  const row = (index) => {
    const { name, label, kind } = kernels[shown[index]];
    const own = name.endsWith(label) ? label : name;
    const count = uses?.get(shown[index])?.length ?? 0;
    const body = html`<code><i>${name.slice(0, -own.length)}</i>${own}</code>${uses && html`<small>${count}×</small>`}`;
    return { look: `hx-kernel ${colourOf(kind)}`, title: name, body };
  };
  return html`<${List} aria-label="Kernels" count=${shown.length} chosen=${shown.indexOf(chosen)} row=${row}
    choose=${(index) => select({ kernel: shown[index] })} />`;
}
