// What is shown while no command is selected: the whole call, or one kernel.

import { useAnswer } from "./answers.js";
import { Events } from "./command.js";
import { bytes, counted, duration, number } from "./format.js";
import { Alive, Bar, CommandLinks } from "./links.js";
import { Answered, html, IconButton, Picture, Some } from "./parts.js";

const sum = (items, amountOf) => items.reduce((total, item) => total + amountOf(item), 0);

function Figures({ call }) {
  const weights = sum(call.buffers, ({ isWeights, size }) => (isWeights ? size : 0));
  const figures = [
    [number(call.commands.length), call.commands.length === 1 ? "command" : "commands"],
    call.hasTimes && [duration(sum(call.commands, ({ seconds }) => seconds ?? 0)), "in sum"],
    call.alive && [bytes(call.alive[call.peak]), "transient at the peak"],
    weights > 0 && [bytes(weights), "of weights"],
  ];
  return html`<div class="hx-figures">${figures.filter(Boolean).map(([figure, what]) =>
    html`<div><b>${figure}</b><small>${what}</small></div>`)}</div>`;
}

function Slowest({ call, select }) {
  const slowest = call.commands.filter(({ seconds }) => seconds !== null).sort((a, b) => b.seconds - a.seconds);
  return html`<h4>Slowest commands</h4>
    <${Some} items=${slowest} first=${5}>
      ${(
        command,
      ) => html`<${Bar} colour=${command.colour} share=${command.seconds / (slowest[0].seconds || 1)}
        amount=${duration(command.seconds)}
        name=${html`<small>${command.number}</small> <code>${command.label}</code>`}
          onClick=${() => select({ command: command.number })} />`}
    <//>
    <p class="hx-aside">${call.timing.code}. Each time is ${call.timing.method}.</p>
    <${Picture} source=${call.timing.roofline} />`;
}

function Kinds({ call, search }) {
  const kinds = [...Map.groupBy(call.commands, ({ kind }) => kind)].sort((a, b) => b[1].length - a[1].length);
  return html`<h4>Commands by kind</h4>
    <div class="hx-links"><${Some} items=${kinds} first=${16}>
      ${([kind, own]) =>
        html`<button class=${`hx-chip ${own[0].colour}`} onClick=${() => search(kind)}>${kind} <i>
        ${number(own.length)}</i></button>`}
    <//></div>`;
}

function Buffers({ call, search }) {
  const largest = call.buffers.toSorted((a, b) => b.size - a.size);
  return html`<h4>${counted(largest.length, "buffer")}</h4>
    <${Some} items=${largest} first=${6}>
      ${({ name, size }) => html`<${Bar} colour="hx-plain" share=${size / (largest[0].size || 1)} amount=${bytes(size)}
        name=${html`<code>${name}</code>`} onClick=${() => search(name)} />`}
    <//>`;
}

export function Summary({ start, call, finding, select, search }) {
  return html`<div class="hx-details" tabindex="0">
    ${finding && html`<div class="hx-finding"><b>${finding.kind}</b> ${finding.message}</div>`}
    ${start.picture && call?.id === 0 && html`<${Picture} source=${start.picture} />`}
    ${
      call &&
      html`<${Figures} call=${call} />
      ${call.hasTimes && html`<${Slowest} call=${call} select=${select} />`}
      <${Kinds} call=${call} search=${search} />
      ${call.alive &&
        html`<h4>Alive at the peak, command ${call.peak}</h4><${Alive} call=${call} command=${call.peak}
        select=${select} />`}
      ${call.buffers.length > 0 && html`<${Buffers} call=${call} search=${search} />`}
      <${Events} title="After the last command" events=${call.lastEvents} />`
    }
    ${start.interface && html`<h4>${start.facts.join(" · ")}</h4><${Picture} source=${start.interface} />`}
  </div>`;
}

export function Kernel({ host, call, number: kernel, select }) {
  const answer = useAnswer(host.answers, ["kernel", kernel]);
  const numbers = call?.commands.filter((command) => command.kernel === kernel).map((command) => command.number);
  return html`${call &&
    html`<div class="hx-tools"><${IconButton} icon="close" label="Back to the summary" onClick=${() => select({})} />
    </div>`}
    <div class="hx-details" key=${kernel} tabindex="0">
      ${
        call &&
        html`<div class="hx-links">
        <small>${numbers.length ? "dispatched by" : "not dispatched in this call"}</small>
        <${CommandLinks} call=${call} numbers=${numbers} select=${select} />
      </div>`
      }
      <${Answered} answer=${answer} waiting="Drawing…" />
    </div>`;
}
