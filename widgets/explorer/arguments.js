// Which function is recorded, and with which arguments.

import { useMemo, useState } from "./vendor/hooks.js";
import { useAnswer } from "./answers.js";
import { Call } from "./call.js";
import { Failure, html, onKeys } from "./parts.js";

const MOST_BOXES = 6;

/** The recording that is shown. Arguments that are refused leave the last one in view, with an error. */
export function useCall(host, entries, colourOf) {
  const [entry, setEntry] = useState(0);
  const [changed, setChanged] = useState({});
  const first = useAnswer(host.answers, entries.length > 0 ? ["call", entry] : null);
  const data = changed.data ?? (first?.error ? null : first);
  const call = useMemo(() => data && new Call(data, colourOf), [data]);
  return {
    entry,
    call,
    error: changed.error,
    obstacle: !data && !changed.error && first?.error,
    isWaiting: changed.isWaiting || (entries.length > 0 && !first),
    isAssumed: !changed.data && Boolean(data) && entries[entry].declared.some((text) => text.includes("?")),
    chooseEntry(next) {
      setChanged({});
      setEntry(next);
    },
    async record(texts) {
      const pending = { data: changed.data, isWaiting: true };
      setChanged(pending);
      const answer = await host.record(entry, texts);
      setChanged((latest) =>
        latest !== pending ? latest : answer.error ? { data: pending.data, error: answer.error } : { data: answer },
      );
    },
  };
}

/** A box for each argument's shape or, if there are many, one box for all. */
function Boxes({ texts, record }) {
  const isOne = texts.length > MOST_BOXES;
  const [values, setValues] = useState(isOne ? [texts.join(", ")] : texts);
  const submit = () => record(values.flatMap((value) => value.split(",")).map((text) => text.trim()));
  return values.map(
    (value, index) => html`<input class=${isOne ? "hx-wide" : ""} spellcheck=${false} value=${value}
    size=${isOne ? undefined : Math.max(value.length, 6)} aria-label=${isOne ? "arguments" : `argument ${index}`}
    title="Change a shape, and press Enter" onKeyDown=${onKeys({ Enter: submit })}
    onInput=${(event) => setValues(values.with(index, event.target.value))} />`,
  );
}

export function Arguments({
  host,
  entries,
  calling: { entry, call, error, obstacle, isWaiting, isAssumed, chooseEntry, record },
}) {
  const { name, declared } = entries[entry];
  const texts = call?.arguments ?? declared;
  const assumed = isAssumed && declared.filter((text) => text.includes("?"));
  return html`<div class="hx-arguments">
      ${
        entries.length > 1
          ? html`<select aria-label="function" value=${entry}
            onChange=${(event) => chooseEntry(Number(event.target.value))}>
            ${entries.map((own, index) => html`<option value=${index}>@${own.name}</option>`)}
          </select>`
          : html`<b>@${name}</b>`
      }
      ${
        host.isLive
          ? html`<${Boxes} key=${`${entry} ${texts}`} texts=${texts} record=${record} />`
          : html`<code title=${texts.join(", ")}>(${texts.join(", ")})</code>`
      }
      ${isWaiting && html`<small>Recording…</small>`}
      ${assumed && html`<small class="hx-assumed">Assumed: the IR says ${[...new Set(assumed)].join(", ")}</small>`}
    </div>
    ${error && html`<${Failure} text=${error} />`}
    ${obstacle && html`<div class="hx-obstacle" role="status">@${name} is not recorded: ${obstacle}</div>`}`;
}
