// A trace's stages beside one stage's diff. The kernel makes the rows, a chunk at a time, as they come into view.

const PAGE = 10;
const SETTLE_MS = 40; // A chunk that is scrolled past faster than this is never asked for.

function element(className, properties = {}) {
  return Object.assign(document.createElement("div"), { className, ...properties });
}

/** A scrolling pane. Until its rows arrive, a chunk is an empty box of about their height. */
class Pane {
  constructor(name, model, node, onFilled = () => {}) {
    Object.assign(this, { name, model, node, onFilled, timers: new WeakMap() });
    this.inView = new IntersectionObserver((entries) => this.request(entries), { root: node, rootMargin: "600px" });
    // An output may be drawn before it is on the page, and cannot be scrolled until it is.
    this.resized = new ResizeObserver(() => this.scrollToWanted());
    this.resized.observe(node);
  }

  ask(kind, number) {
    this.model.send({ kind, pane: this.name, version: this.rows.version, number });
  }

  reset() {
    this.rows = this.model.get(this.name);
    const { count, chunk_size: size, chunks, first_shown: first } = this.rows;
    const hadFocus = this.node.contains(document.activeElement);
    this.inView.disconnect();
    const boxes = Array.from({ length: Math.ceil(count / size) }, (_, number) => {
      const box = element("hx-chunk");
      box.dataset.chunk = number;
      box.style.height = `calc(${Math.min(size, count - number * size)} * var(--hx-row))`;
      return box;
    });
    this.node.replaceChildren(...boxes);
    for (const box of boxes) this.inView.observe(box);
    for (const [number, html] of Object.entries(chunks)) this.fill(number, html);
    if (hadFocus) this.node.focus({ preventScroll: true });
    this.wanted = first;
    this.scrollToWanted();
  }

  request(entries) {
    for (const { target, isIntersecting } of entries) {
      clearTimeout(this.timers.get(target));
      if (!isIntersecting) continue;
      const ask = () => {
        this.inView.unobserve(target);
        if (target.isConnected) this.ask("chunk", Number(target.dataset.chunk));
      };
      this.timers.set(target, setTimeout(ask, SETTLE_MS));
    }
  }

  receive({ pane, version, number, html }) {
    if (pane === this.name && version === this.rows.version) this.fill(number, html);
  }

  fill(number, html) {
    const box = this.node.children[number];
    if (!box?.style.height) return;
    const [top, height, scrolled] = [box.offsetTop, box.offsetHeight, this.node.scrollTop];
    const wasAtEnd = scrolled > 0 && scrolled + this.node.clientHeight >= this.node.scrollHeight - 1;
    this.inView.unobserve(box);
    box.innerHTML = html;
    box.style.height = "";
    // Lines wrap, so the rows may be taller than their box was. What is in view stays in view.
    if (top < scrolled || wasAtEnd) this.node.scrollTop = scrolled + box.offsetHeight - height;
    this.onFilled();
  }

  /** The top and bottom of a row, which are estimates if it has not arrived. */
  extent(row) {
    const { count, chunk_size: size } = this.rows;
    const box = this.node.children[Math.floor(row / size)];
    if (!box) return [0, 0];
    const drawn = box.children[row % size];
    if (drawn) return [drawn.offsetTop, drawn.offsetTop + drawn.offsetHeight];
    const height = box.offsetHeight / Math.min(size, count - row + (row % size));
    return [0, 1].map((edge) => box.offsetTop + ((row % size) + edge) * height);
  }

  scrollToWanted() {
    if (this.wanted === undefined || this.node.clientHeight === 0) return;
    this.node.scrollTop = this.extent(this.wanted)[0] - this.node.clientHeight / 4;
    this.wanted = undefined;
  }

  keepInView(row) {
    const [top, bottom] = this.extent(row);
    const { scrollTop, clientHeight } = this.node;
    const isFar = bottom < scrollTop - (bottom - top) || top > scrollTop + clientHeight + (bottom - top);
    if (isFar) {
      this.node.scrollTop = top - clientHeight / 4;
    } else {
      this.node.scrollTop = Math.min(Math.max(scrollTop, bottom - clientHeight), top);
    }
  }

  close() {
    this.inView.disconnect();
    this.resized.disconnect();
  }
}

/** The place in the list to which a key leads, from the stage on show, which may not be listed. */
function placeAfter(key, numbers, stage) {
  const before = numbers.filter((number) => number < stage).length;
  const after = before + Number(numbers[before] === stage);
  const places = {
    ArrowUp: before - 1,
    ArrowDown: after,
    PageUp: before - PAGE,
    PageDown: after + PAGE - 1,
    Home: 0,
    End: numbers.length,
  };
  return key in places ? Math.min(Math.max(places[key], 0), numbers.length - 1) : undefined;
}

function render({ model, el }) {
  const summary = element("hx-trace-summary", { role: "status" });
  const list = element("hx-trace-stages", { role: "listbox", ariaLabel: "Stages", tabIndex: 0 });
  const heading = element("hx-trace-heading");
  const lines = element("hx-trace-diff", { role: "region", ariaLabel: "Diff", tabIndex: 0 });
  const [panes, left, right] = ["hx-trace-panes", "hx-trace-left", "hx-trace-right"].map((name) => element(name));
  left.append(summary, list);
  right.append(heading, lines);
  panes.append(left, right);
  el.append(panes);
  el.classList.add("hx-trace");
  el.dataset.lmSuppressShortcuts = "true"; // Or JupyterLab takes the keys for its own.

  const markStage = () => {
    for (const row of list.querySelectorAll("[data-stage]")) {
      row.ariaSelected = String(Number(row.dataset.stage) === model.get("stage"));
    }
  };
  const stages = new Pane("stages", model, list, markStage);
  const diff = new Pane("diff", model, lines);
  const showStage = () => {
    markStage();
    const place = model.get("numbers").indexOf(model.get("stage"));
    if (place >= 0) stages.keepInView(place);
  };
  // Rows have other heights at another width, which would scroll what matters out of view.
  const resized = new ResizeObserver(() => {
    showStage();
    if (lines.querySelector("[data-subject]")) diff.keepInView(diff.rows.first_shown);
  });
  resized.observe(panes);
  const goTo = (stage) => {
    model.set("stage", stage);
    model.save_changes();
  };

  list.addEventListener("click", (event) => {
    const row = event.target.closest("[data-stage]");
    if (row) goTo(Number(row.dataset.stage));
  });
  list.addEventListener("keydown", (event) => {
    const numbers = model.get("numbers");
    const place = placeAfter(event.key, numbers, model.get("stage"));
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (place === undefined && !direction) return;
    event.preventDefault();
    if (direction) stages.ask("step", direction);
    else if (numbers.length > 0) goTo(numbers[place]);
  });
  const unfold = (event) => {
    const gap = event.target.closest("[data-unfold]");
    if (!gap) return;
    event.preventDefault();
    diff.ask("unfold", Number(gap.dataset.unfold));
  };
  lines.addEventListener("click", unfold);
  lines.addEventListener("keydown", (event) => ["Enter", " "].includes(event.key) && unfold(event));

  const updates = {
    "change:summary": () => (summary.innerHTML = model.get("summary")),
    "change:html": () => (heading.innerHTML = model.get("html")),
    "change:stages": () => stages.reset(),
    "change:diff": () => diff.reset(),
    "change:stage": showStage,
  };
  for (const update of Object.values(updates)) update();
  const listeners = { ...updates, "msg:custom": (reply) => [stages, diff].forEach((pane) => pane.receive(reply)) };
  for (const [name, listener] of Object.entries(listeners)) model.on(name, listener);

  return () => {
    for (const [name, listener] of Object.entries(listeners)) model.off(name, listener);
    resized.disconnect();
    stages.close();
    diff.close();
  };
}

export default { render };
