// The selected command: what it reads and writes, its constants, and its values and reproducer.

import { useState } from "./vendor/hooks.js";
import { bytes, duration } from "./format.js";
import { Alive, CommandLinks } from "./links.js";
import { Answered, classes, Failure, html, IconButton, Notice, Picture, Some } from "./parts.js";

const RUNNING = "Running the program up to this command…";

/** One subspan's bytes. A click lights up the tensors in them, with their writers and readers. */
function Operand({ call, operand, tensors, isRead, selection, select, bindingColour }) {
  const ids = tensors.map(({ id }) => id);
  const isSelected = ids.some((id) => selection.tensors?.includes(id));
  const sorted = (numbers) => [...new Set(numbers)].sort((a, b) => a - b);
  const writers = sorted(tensors.map(({ writer }) => writer).filter((writer) => writer !== null));
  const readers = sorted(tensors.flatMap((tensor) => tensor.readers));
  const isSure = (numbers) => [selection.command, ...numbers].every((number) => call.commands[number].isExact);
  const links = (verb, numbers, none) => html`<div class="hx-links">
    <small>${numbers.length ? `${isSure(numbers) ? "" : "may be "}${verb} by` : none}</small>
    <${CommandLinks} call=${call} numbers=${numbers} select=${select} />
  </div>`;
  const binding = call.commands[selection.command].hasBindings ? operand.binding : null;
  const isPartlyGiven = writers.length > 0 && tensors.some(({ writer }) => writer === null);
  let written = isSure(writers) ? "written" : "last written";
  if (isPartlyGiven) written = "partly written";
  return html`<div class=${classes("hx-operand", isSelected && "hx-selected")}
    style=${{ "--binding": bindingColour(binding) }}
    onClick=${() => select({ command: selection.command, tensors: isSelected ? undefined : ids })}>
    <button aria-pressed=${isSelected}>
      ${binding !== null && html`<i title=${`binding ${binding}`}>${binding}</i>`}
      ${operand.type && html`<b>${operand.type}</b>`}
      <code>${call.rangeText(operand)}</code>
      <small>${call.sizeText(operand)}</small>
    </button>
    ${isRead && (writers.length > 0 || isSelected) && links(written, writers, "written by no earlier command")}
    ${(!isRead || isSelected) && links("read", readers, call.isExact ? "read by no later command" : "no reader is known")}
  </div>`;
}

function Operands({ title, items, ...rest }) {
  return (
    items.length > 0 &&
    html`<h4>${title}</h4><${Some} items=${items} first=${12}>${(item) =>
      html`<${Operand} ...${item} ...${rest} />`}<//>`
  );
}

function Launch({ more }) {
  const grid = (title, numbers) => numbers.length > 0 && html`<h4>${title}</h4><code>${numbers.join(" × ")}</code>`;
  const constant = ({ meaning, formula, value }, ordinal) => html`<tr>
    <td>${ordinal}</td>
    <td>${meaning}${formula !== value.replaceAll(",", "") && html`<br /><code>${formula}</code>`}</td>
    <td><code>${value}</code></td>
  </tr>`;
  return html`${more.constants.length > 0 &&
    html`<h4>Push constants</h4><table><tbody>${more.constants.map(constant)}</tbody></table>`}
    ${grid("Workgroups", more.workgroups)}${grid("Workload", more.workload)}
    ${
      more.bindings.length > 0 &&
      html`<h4>Bindings</h4>
      <table><tbody>${more.bindings.map((range, index) =>
        html`<tr><td>${index}</td><td><code>${range}</code></td></tr>`)}</tbody></table>`
    }`;
}

export function Events({ title, events }) {
  return (
    events.length > 0 &&
    html`<h4>${title}</h4><${Some} items=${events}>${({ text }) => html`<p class="hx-aside">${text}</p>`}<//>`
  );
}

function Saved({ answer }) {
  if (answer?.error) return html`<${Failure} text=${answer.error} />`;
  return html`<${Notice}>${answer ? `Saved ${answer.path}; its first lines say how to run it.` : RUNNING}<//>`;
}

/** `more` is the answer about this command, which may still be on its way. */
export function Command({ host, call, more, selection, select, bindingColour }) {
  const command = call.commands[selection.command];
  const { number } = command;
  const [asked, setAsked] = useState({});
  const ask = async (topic) => {
    const pending = { command, topic };
    setAsked(pending);
    const answer = await host.answers.request([topic, call.id, number]);
    setAsked((latest) => (latest === pending ? { ...pending, answer } : latest));
  };
  const topic = asked.command === command && asked.topic;

  const reads = command.reads.map((operand) => ({
    operand,
    isRead: true,
    tensors: operand.tensors.map((id) => call.tensors[id]),
  }));
  const writes = command.writes.map((tensor) => ({ operand: tensor, tensors: [tensor] }));
  const [known, unknown] = [false, true].map((wanted) => (item) => Boolean(item.operand.isUnknown) === wanted);
  const shared = { call, selection, select, bindingColour };
  const alive =
    call.alive &&
    html`<h4>${bytes(call.alive[number])} alive here${call.alive[number] === call.alive[call.peak] && ", the peak"}</h4>
    <${Alive} call=${call} command=${number} select=${select} />`;
  const facts = [command.line && `line ${command.line}`, command.seconds !== null && duration(command.seconds)];
  const step = (icon, label, next) =>
    html`<${IconButton} icon=${icon} label=${label} disabled=${!call.commands[next]}
      onClick=${() => select({ command: next })} />`;
  return html`<div class="hx-tools">
      ${step("previous", "Previous command", number - 1)}${step("next", "Next command", number + 1)}
      <${IconButton} icon="close" label="Back to the summary" onClick=${() => select({})} />
    </div>
    <div class=${`hx-title ${command.colour}`}>
      <h3><i>${number}</i> ${command.name}</h3>
      <div>
        <small>${facts.filter(Boolean).join(" · ")}</small>
        ${
          host.isLive &&
          html`<button class="hx-button" onClick=${() => ask("values")}>Show values</button>
          <button class="hx-button" disabled=${!command.hasKernel}
            onClick=${() => ask("save")}>Save reproducer</button>`
        }
      </div>
    </div>
    <div class="hx-details" key=${`${number} ${topic}`} tabindex="0">
      ${topic === "values" && html`<${Answered} answer=${asked.answer} waiting=${RUNNING} />`}
      ${topic === "save" && html`<${Saved} answer=${asked.answer} />`}
      ${command.findings.map(
        ({ kind, message, html: picture }) => html`<div class="hx-finding">
        <b>${kind}</b> ${message}${picture && html`<${Picture} source=${picture} />`}
      </div>`,
      )}
      ${selection.showsAlive && alive}
      ${more?.work && html`<p class="hx-aside">${more.work}</p>`}
      ${!command.isExact && html`<p class="hx-aside">${more?.remark ?? "…"}</p>`}
      <${Operands} title="Reads" items=${reads.filter(known)} ...${shared} />
      <${Operands} title="Writes" items=${writes.filter(known)} ...${shared} />
      <${Operands} title="May read" items=${reads.filter(unknown)} ...${shared} />
      <${Operands} title="May write" items=${writes.filter(unknown)} ...${shared} />
      ${!selection.showsAlive && alive}
      <${Events} title="Just before it" events=${command.events} />
      ${more && (more.error ? html`<${Failure} text=${more.error} />` : html`<${Launch} more=${more} />`)}
    </div>`;
}
