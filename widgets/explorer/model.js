// The explorer of a model: its panes, and the one selection that they share.

import { useEffect, useMemo, useState } from "./vendor/hooks.js";
import { useAnswer } from "./answers.js";
import { Arguments, useCall } from "./arguments.js";
import { kindColours } from "./call.js";
import { Code } from "./code.js";
import { Command } from "./command.js";
import { clamp } from "./format.js";
import { Graph } from "./graph.js";
import { Findings, Kernels } from "./lists.js";
import { Memory } from "./memory.js";
import { Answered, Heading, html, NARROW, onKeys, Pane, Search, stepAmong, Toggle, useSize } from "./parts.js";
import { Source } from "./source.js";
import { Kernel, Summary } from "./summary.js";
import { Time } from "./time.js";

/** What a call opens on: the command that was asked for, or its first finding. */
function firstSelection(start, call) {
  if (!call) return start.kernels.length ? { kernel: 0 } : {};
  const finding = call.findings[0];
  if (start.command !== null && call.id === 0 && finding?.command !== start.command) return { command: start.command };
  return finding ? { command: finding.command ?? undefined, finding } : {};
}

function keysFor(call, selection, select) {
  const command = call.commands[selection.command];
  const last = call.commands.length - 1;
  const moveTo = (number) => () => Number.isInteger(number) && select({ command: clamp(number, 0, last) });
  const [previous, next] = [moveTo((selection.command ?? 1) - 1), moveTo((selection.command ?? -1) + 1)];
  const writers = command ? call.inputsOf(command).map(({ writer }) => writer ?? -1) : [];
  const latestWriter = writers.reduce((a, b) => Math.max(a, b), -1);
  return {
    ArrowUp: previous,
    ArrowLeft: previous,
    ArrowDown: next,
    ArrowRight: next,
    Home: moveTo(0),
    End: moveTo(last),
    "[": moveTo(latestWriter >= 0 ? latestWriter : undefined),
    "]": moveTo(command?.writes.flatMap(({ readers }) => readers)[0]),
    Escape: () => select({}),
  };
}

/** The IR, at the selection's kernel or at the op that dispatches it. */
function ModelCode({ text, start, call, line, more, selection, bindingColour }) {
  const source = text.source;
  const [showsKernel, setShowsKernel] = useState(true);
  const [dismissed, dismiss] = useState();
  const command = call?.commands[selection.command];
  const findingLine = dismissed !== selection && selection.finding?.line;
  const own = command
    ? (showsKernel && command.kernelLine) || command.line
    : (start.kernels[selection.kernel]?.line ?? line);
  const row = text.kernelRows?.[selection.kernel] ?? source.rowOfLine(findingLine || own);
  const focus = useMemo(() => ({ row }), [source, row, command]);
  const notes = useMemo(
    () => new Map(call?.findings.map((found) => [source.rowOfLine(found.line), found.message])),
    [source, call],
  );
  const tinted = useMemo(
    () =>
      more?.subspans?.map((subspan) => ({
        row: source.rowOfLine(subspan.line),
        colour: bindingColour(subspan.binding),
      })),
    [source, more],
  );
  const toggle = (name, isKernel, at) => html`<${Toggle} isOn=${(findingLine || own) === at}
    onClick=${() => (dismiss(selection), setShowsKernel(isKernel))}>${name}<//>`;
  return html`<${Code} source=${source} focus=${focus} notes=${notes} tinted=${tinted}>
    ${command?.kernelLine && command.kernelLine !== command.line &&
      html`${toggle("Kernel", true, command.kernelLine)}${toggle("Dispatch", false, command.line)}`}
  <//>`;
}

export function Model({ host, start }) {
  const [ref, { width }] = useSize();
  const colourOf = useMemo(kindColours, []);
  const calling = useCall(host, start.entries, colourOf);
  const call = calling.call?.commands.length ? calling.call : null;
  const [chosen, choose] = useState({});
  const [query, setQuery] = useState("");
  const [grown, setGrown] = useState(null);

  const first = useMemo(() => firstSelection(start, call), [call]);
  const selection = chosen.selection && chosen.call === call ? chosen.selection : first;
  const select = (next) => choose({ call, selection: next });
  useEffect(
    () =>
      host.shareSelection?.(selection.command ?? null, (command) => select(call?.commands[command] ? { command } : {})),
    [call, selection.command],
  );

  const command = call?.commands[selection.command];
  const more = useAnswer(host.answers, command && ["command", call.id, command.number]);
  const answer = useAnswer(host.answers, ["text"]);
  const text = useMemo(
    () => answer && !answer.error && { ...answer, source: new Source(answer.text, answer.origins) },
    [answer],
  );
  // Found ahead of time, so that the first click does not wait for them.
  useEffect(() => void setTimeout(() => text?.source?.scopes), [text]);
  const lit = useMemo(() => call?.litBy(selection), [call, selection]);
  const matches = useMemo(() => call?.search(query) ?? [], [call, query]);
  const found = useMemo(() => (matches.length > 1 ? new Set(matches) : null), [matches]);
  const search = (next) => {
    setQuery(next);
    const match = call && stepAmong(call.search(next), (selection.command ?? 0) - 1, 1);
    if (Number.isInteger(match)) select({ command: match });
  };

  const bindingColour = (binding) => start.bindingColours[binding % start.bindingColours.length];
  const linked = call && {
    key: call.id,
    call,
    selection,
    lit,
    found,
    select,
    commandKeys: keysFor(call, selection, select),
  };
  const view = (name, View, props) => ({ name, body: html`<${View} ...${props} />` });
  const overviews = [
    call && view("Graph", Graph, linked),
    start.kernels.length > 0 &&
      view("Kernels", Kernels, {
        kernels: start.kernels,
        call,
        colourOf,
        query,
        select,
        chosen: selection.kernel ?? command?.kernel,
      }),
  ].filter(Boolean);
  const timelines = [
    call?.hasTimes && view("Time", Time, linked),
    call?.tensors.length && view("Memory", Memory, linked),
  ].filter(Boolean);
  const code = text
    ? view("IR", ModelCode, {
        text,
        start,
        call,
        more,
        selection,
        bindingColour,
        line: call && start.entries[calling.entry].line,
      })
    : answer !== null && view("IR", Answered, { answer, waiting: "Loading the IR…" });
  let details = view("Summary", Summary, { start, call, select, search, finding: selection.finding });
  if (command) details = view("Command", Command, { host, call, more, selection, select, bindingColour });
  else if (selection.kernel !== undefined)
    details = view("Kernel", Kernel, { host, call, number: selection.kernel, select });

  let areas = { overview: overviews, timeline: timelines, details: [details], code: [code] };
  if (!overviews.length) areas = { code: [code, (start.interface || !code) && details] };
  else if (width < NARROW)
    areas = { overview: call ? [...overviews, ...timelines, code] : [code, ...overviews], details: [details] };
  for (const area in areas) areas[area] = areas[area].filter(Boolean);
  const names = Object.keys(areas).filter((area) => areas[area].length);
  const findings = calling.call?.findings ?? [];
  const focusSearch = () => ref.current.querySelector(".hx-search input")?.focus();
  return html`<div class="hx-page" ref=${ref} onKeyDown=${onKeys({ "/": focusSearch })}>
    <${Heading} subject=${start.subject} title=${start.title}
      facts=${(call || !start.facts.length ? calling.call?.summary : start.facts) ?? []}>
      ${
        call &&
        html`<${Search} label="Find a command" query=${query} onQuery=${search} count=${matches.length}
        place=${matches.indexOf(selection.command)}
          onStep=${(step) => select({ command: stepAmong(matches, selection.command ?? -1, step) })} />`
      }
    <//>
    ${start.entries[0]?.takesArguments &&
      html`<${Arguments} host=${host} entries=${start.entries} calling=${calling} />`}
    ${findings.length > 0 && html`<${Findings} findings=${findings} selection=${selection} select=${select} />`}
    <div class="hx-panes" data-areas=${names.join(" ")}>
      ${width > 0 && names.map((area) =>
        html`<${Pane} key=${area} area=${area} views=${areas[area]} grown=${names.includes(grown) && grown}
        onGrow=${setGrown} />`)}
    </div>
  </div>`;
}
