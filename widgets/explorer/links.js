// The buttons that select a command or a tensor, and the list of what is alive at a command.

import { selectionOf } from "./call.js";
import { bytes, px } from "./format.js";
import { html, Some } from "./parts.js";

export function CommandLinks({ call, numbers, select }) {
  return html`<${Some} items=${numbers}>
    ${(number) => html`<button class=${`hx-chip ${call.commands[number].colour}`} title=${call.commands[number].name}
      onClick=${(event) => (event.stopPropagation(), select({ command: number }))}>
      <i>${number}</i> ${call.commands[number].kind}
    </button>`}
  <//>`;
}

/** A row with a bar behind it, which is `share` of its width. */
export function Bar({ colour, share, name, amount, ...rest }) {
  return html`<button class=${`hx-bar ${colour}`} style=${{ "--share": `max(${100 * share}%, ${px(2)})` }} ...${rest}>
    <span>${name}</span><small>${amount}</small>
  </button>`;
}

export function Alive({ call, command, select }) {
  const tensors = call.aliveAt(command);
  const sum = tensors.reduce((total, { size }) => total + size, 0);
  return html`<${Some} items=${tensors} first=${6}>
      ${(
        tensor,
      ) => html`<${Bar} colour=${tensor.colour} share=${tensor.size / sum} amount=${bytes(tensor.size)}
        onClick=${() => select(selectionOf(tensor))}
        name=${html`<code>
          ${tensor.type || call.rangeText(tensor)}</code> <small>from ${tensor.writer} to ${tensor.last}</small>`} />`}
    <//>
    ${sum > call.alive[command] &&
      html`<p class="hx-aside">These add up to more, since some share bytes or are no longer needed whole.</p>`}`;
}
