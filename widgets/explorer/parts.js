// The small parts that every view is made of. Preact sets text as text, so users' names need no escaping.

import { h } from "./vendor/preact.js";
import { useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
import htm from "./vendor/htm.js";
import { number } from "./format.js";

export const html = htm.bind(h);

/** Below this width, panes are stacked. */
export const NARROW = 760;

export const classes = (...names) => names.filter(Boolean).join(" ");

/** A reference for an element, and its inner size. */
export function useSize() {
  const ref = useRef();
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = ref.current;
    const measure = () => {
      const [width, height] = [element.clientWidth, element.clientHeight];
      // A notebook hides the cells that are out of view, which must not lose their place.
      if (width > 0) setSize((old) => (old.width === width && old.height === height ? old : { width, height }));
    };
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    measure();
    return () => observer.disconnect();
  }, []);
  return [ref, size];
}

/** A handler for `keydown`, from an action for each key. The notebook sees none of those keys. */
export const onKeys = (actions) => (event) => {
  const isTyping = event.target.matches("input, select") && event.target !== event.currentTarget;
  const isPressing = event.target.matches("button, summary") && ["Enter", " "].includes(event.key);
  if (!actions[event.key] || isTyping || isPressing || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  event.stopPropagation();
  actions[event.key](event);
};

/** Follows a drag from a `pointerdown`. A press that does not move is a click. */
export function drag(down, { onMove, onClick }) {
  if (down.button !== 0) return;
  const listeners = new AbortController();
  const listen = (name, handler) => window.addEventListener(name, handler, { signal: listeners.signal });
  let hasMoved = false;
  listen("pointermove", (move) => {
    const [right, below] = [move.clientX - down.clientX, move.clientY - down.clientY];
    hasMoved ||= Math.hypot(right, below) > 4;
    if (hasMoved) onMove(right, below);
  });
  listen("pointercancel", () => listeners.abort());
  listen("pointerup", () => {
    listeners.abort();
    if (!hasMoved) onClick?.();
  });
}

const ICONS = {
  previous: "M10 3.5 5.5 8l4.5 4.5",
  next: "M6 3.5 10.5 8 6 12.5",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M2.5 4v8M13.5 4v8M5 8h6",
  grow: "M9.5 3H13v3.5M6.5 13H3V9.5M13 3 9.5 6.5M3 13l3.5-3.5",
  shrink: "M13 6.5H9.5V3M3 9.5h3.5V13",
  close: "M4 4l8 8M12 4l-8 8",
};

export function IconButton({ icon, label, ...rest }) {
  return html`<button class="hx-icon" title=${label} aria-label=${label} ...${rest}>
    <svg viewBox="0 0 16 16"><path d=${ICONS[icon]} /></svg>
  </button>`;
}

export function Zoom({ zoomBy, reset }) {
  return html`<${IconButton} icon="minus" label="Zoom out" onClick=${() => zoomBy(1 / 1.5)} />
    <${IconButton} icon="plus" label="Zoom in" onClick=${() => zoomBy(1.5)} />
    <${IconButton} icon="fit" label="Fit" onClick=${reset} />`;
}

export const zoomKeys = ({ zoomBy, reset }) => ({
  "+": () => zoomBy(1.5),
  "=": () => zoomBy(1.5),
  "-": () => zoomBy(1 / 1.5),
  0: reset,
});

export function Toggle({ isOn, onClick, children }) {
  return html`<button class="hx-toggle" aria-pressed=${isOn} onClick=${onClick}>${children}</button>`;
}

/** `place` is that of the current match among `count`, or -1. Enter and Shift+Enter call `onStep`. */
export function Search({ label, query, onQuery, count, place, onStep }) {
  const keys = { Enter: (event) => count && onStep(event.shiftKey ? -1 : 1), Escape: () => onQuery("") };
  const tally = place >= 0 ? `${number(place + 1)} of ${number(count)}` : `${number(count)} found`;
  return html`<label class="hx-search">
    <input placeholder=${label} aria-label=${label} spellcheck=${false} value=${query}
      onInput=${(event) => onQuery(event.target.value)} onKeyDown=${onKeys(keys)} />
    ${query && html`<output>${count === undefined ? "…" : count ? tally : "no match"}</output>`}
  </label>`;
}

/** The nearest of some sorted numbers after or before `current`, going round at the ends. */
export function stepAmong(sorted, current, step) {
  if (step > 0) return sorted.find((value) => value > current) ?? sorted[0];
  return sorted.findLast((value) => value < current) ?? sorted.at(-1);
}

/** Tabs for some views, each `{name, body}`. A view's `.hx-tools` go beside the tabs. */
export function Pane({ area, views, grown, onGrow }) {
  const [chosen, choose] = useState();
  const view = views.find(({ name }) => name === chosen) ?? views[0];
  const isGrown = grown === area;
  return html`<section class=${classes("hx-pane", isGrown && "hx-grown")} data-area=${area}
    inert=${Boolean(grown) && !isGrown}>
    <div class="hx-tabs">
      <div role="tablist">
        ${views.map(({ name }) =>
          html`<button role="tab" aria-selected=${name === view.name} onClick=${() => choose(name)}>${name}</button>`)}
      </div>
      <${IconButton} icon=${isGrown ? "shrink" : "grow"} label=${isGrown ? "Show all panes" : "Fill the frame"}
        onClick=${() => onGrow(isGrown ? null : area)} />
    </div>
    <div class="hx-view" role="tabpanel" aria-label=${view.name} key=${view.name}>${view.body}</div>
  </section>`;
}

/** The first few of many items, and a button for more. */
export function Some({ items, first = 8, children: show }) {
  const [count, setCount] = useState(first);
  const rest = items.length - count;
  return html`${items.slice(0, count).map(show)}
    ${rest > 0 && html`<button class="hx-more" onClick=${() => setCount(count * 4 + 50)}>
      ${number(rest)} more</button>`}`;
}

/** HTML from `views/html.py`, which has escaped users' text. */
export const Picture = ({ source }) => html`<div class="hx-picture" dangerouslySetInnerHTML=${{ __html: source }} />`;
export const Failure = ({ text }) => html`<div class="hx-failure" role="alert">${text}</div>`;
export const Notice = ({ children }) => html`<div class="hx-notice">${children}</div>`;

/** An answer that is a picture, or what stands in for it. */
export function Answered({ answer, waiting }) {
  if (!answer) return html`<${Notice}>${waiting}<//>`;
  return answer.error ? html`<${Failure} text=${answer.error} />` : html`<${Picture} source=${answer.html} />`;
}

export function Heading({ subject, title, facts, children }) {
  return html`<header class="hx-heading">
    <div>
      <span class="hx-subject">${subject}</span> <b>${title}</b> <span class="hx-facts">${facts.join(" · ")}</span>
    </div>
    ${children}
  </header>`;
}
