// A log in a report: its stages on the left, and the chosen one's changes and IR on the right.

import { useEffect, useMemo, useState } from "./vendor/hooks.js";
import { Code } from "./code.js";
import { Diff } from "./diff.js";
import { counted, literally, number } from "./format.js";
import { List } from "./lists.js";
import {
  classes,
  Failure,
  Heading,
  html,
  Notice,
  onKeys,
  Pane,
  Search,
  stepAmong,
  Toggle,
  useSize,
  NARROW,
} from "./parts.js";
import { Source } from "./source.js";
import { loadStage, searchStages } from "./stages.js";

const isNotable = ({ changed, failed, isCut, diagnostics }) => changed || failed || isCut || Boolean(diagnostics);
const titleOf = ({ name, isBefore }) => (isBefore ? `before ${name}` : name);

/** What `work` last promised for these dependencies, or undefined while it is on its way. */
function usePromised(work, dependencies) {
  const [result, setResult] = useState({});
  const promise = useMemo(work, dependencies);
  useEffect(() => {
    let isWanted = true;
    promise?.then((value) => isWanted && setResult({ promise, value }));
    return () => (isWanted = false);
  }, [promise]);
  return result.promise === promise ? result.value : undefined;
}

function Outcome({ stage: { failed, isCut, counts, changed } }) {
  if (failed || isCut) return html`<small class="hx-alarm">${failed ? "failed" : "cut off"}</small>`;
  if (!counts) return html`<small>${changed ? "first seen" : "unchanged"}</small>`;
  return html`<small><del>−${number(counts[0])}</del> <ins>+${number(counts[1])}</ins></small>`;
}

function StageList({ stages, shown, chosen, choose, showsAll, setShowsAll }) {
  const row = (index) => {
    const stage = stages[shown[index]];
    const body = html`<i>${shown[index]}</i><code>${titleOf(stage)}</code><span>
      ${stage.scope === "module" ? "" : stage.scope}</span><${Outcome} stage=${stage} />`;
    return {
      look: classes("hx-stage", !isNotable(stage) && "hx-quiet"),
      title: `${titleOf(stage)} on ${stage.scope}`,
      body,
    };
  };
  return html`<div class="hx-tools"><${Toggle} isOn=${showsAll}
    onClick=${() => setShowsAll(!showsAll)}>Unchanged too<//></div>
    <${List} aria-label="Stages" count=${shown.length} chosen=${shown.indexOf(chosen)}
      choose=${(index) => choose(shown[index])} row=${row} />`;
}

function About({ stage, index }) {
  const remarks = [
    stage.explanation,
    stage.cause && `This is what ${stage.cause} left.`,
    stage.ambiguity,
    stage.options,
  ];
  return html`<div class="hx-title hx-about">
    <h3><i>${index}</i> ${titleOf(stage)}</h3>
    <div><small>${stage.scope}</small><${Outcome} stage=${stage} /></div>
    ${remarks.filter(Boolean).map((remark) => html`<p class="hx-aside">${remark}</p>`)}
    ${stage.diagnostics && html`<${Failure} text=${stage.diagnostics} />`}
  </div>`;
}

function StageCode({ diff }) {
  const source = useMemo(() => new Source(diff.new.join("\n")), [diff]);
  return html`<${Code} source=${source} />`;
}

export function Log({ host, start }) {
  const { stages } = start;
  const [ref, { width }] = useSize();
  const firstOf = (test) => (stages.some(test) ? stages.findIndex(test) : undefined);
  const [chosen, choose] = useState(
    () => start.stage ?? firstOf(({ failed }) => failed) ?? firstOf(({ counts }) => counts) ?? 0,
  );
  const [query, setQuery] = useState("");
  const [showsAll, setShowsAll] = useState(false);
  const [grown, setGrown] = useState(null);

  const pattern = useMemo(() => (query ? new RegExp(literally(query), "gi") : null), [query]);
  const found = usePromised(() => pattern && searchStages(host.answers, start, pattern), [pattern]);
  const diff = usePromised(() => loadStage(host.answers, start, chosen), [chosen]);
  const notable = useMemo(() => [...stages.keys()].filter((index) => showsAll || isNotable(stages[index])), [showsAll]);
  useEffect(() => void (found?.length && choose(stepAmong(found, chosen - 1, 1))), [found]);

  const stage = stages[chosen];
  const view = (name, View) => ({
    name,
    body: html`<${About} stage=${stage} index=${chosen} />
      ${diff ? html`<${View} key=${chosen} diff=${diff} pattern=${pattern} />` : html`<${Notice}>Unpacking…<//>`}`,
  });
  const list = html`<${StageList} ...${{ stages, chosen, choose, showsAll, setShowsAll }} shown=${found ?? notable} />`;
  const facts = [counted(stages.length, "stage"), `${number(stages.filter(({ changed }) => changed).length)} changed`];
  const focusSearch = () => ref.current.querySelector(".hx-search input").focus();
  return html`<div class="hx-page" ref=${ref} onKeyDown=${onKeys({ "/": focusSearch })}>
    <${Heading} subject="trace" title=${start.title} facts=${facts}>
      <${Search} label="Find a pass or a change" query=${query} onQuery=${setQuery} count=${found?.length}
        place=${found?.indexOf(chosen)} onStep=${(step) => choose(stepAmong(found, chosen, step))} />
    <//>
    ${start.failure && html`<${Failure} text=${start.failure} />`}
    <div class="hx-panes" data-areas=${width < NARROW ? "stages above" : "stages beside"}>
      <${Pane} area="overview" views=${[{ name: "Stages", body: list }]} grown=${grown} onGrow=${setGrown} />
      <${Pane} area="code" views=${[...(stage.counts ? [view("Changes", Diff)] : []), view("IR", StageCode)]}
        grown=${grown} onGrow=${setGrown} />
    </div>
  </div>`;
}
