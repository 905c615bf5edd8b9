// Shows HTML that the kernel made, and adds the links between its parts that data attributes name.

const all = (root, selector) => [...root.querySelectorAll(selector)];
const quoted = (value) => `"${CSS.escape(value)}"`;

function mark(root, className, elements) {
  for (const each of all(root, `.${className}`)) each.classList.remove(className);
  for (const each of elements) each.classList.add(className);
}

/** Unfolds a line and scrolls its listing to it, leaving the notebook where it is. */
function reveal(element) {
  const listing = element?.closest("[data-listing]");
  if (!listing) return;
  const summary = element.closest("summary");
  for (let fold = (summary?.parentElement ?? element).parentElement; fold; fold = fold.parentElement) {
    if (fold.tagName === "DETAILS") fold.open = true;
  }
  const top = element.getBoundingClientRect().top - listing.getBoundingClientRect().top;
  if (top < 0 || top > listing.clientHeight - 30) listing.scrollTop += top - listing.clientHeight / 3;
}

function lineButton(mention) {
  const button = document.createElement("button");
  const line = mention.closest("[data-line]");
  button.textContent = line.querySelector("[data-gutter]").textContent || "↑";
  button.addEventListener("click", () => reveal(line));
  return button;
}

/** Says where a value is defined and used. Its first mention is its definition. */
function describeValue(status, [definition, ...uses]) {
  status.replaceChildren(`${definition.textContent} is defined on line `, lineButton(definition));
  status.append(uses.length ? " and used on " : " and not used here", ...uses.slice(0, 40).map(lineButton));
}

function showSelection(content, status, key) {
  const linked = key ? all(content, `[data-link=${quoted(key)}], [data-lit-by~=${quoted(key)}]`) : [];
  const isValue = key.startsWith("value-") && linked.length > 0;
  mark(content, "hx-lit", linked);
  mark(content, "hx-definition", isValue ? linked.slice(0, 1) : []);
  status.replaceChildren();
  if (isValue) describeValue(status, linked);
  else reveal(linked.find((each) => each.dataset.line));
}

function showMatches(content, numbers) {
  const lines = numbers.map((number) => content.querySelector(`[data-line="${number}"]`)).filter(Boolean);
  mark(content, "hx-match", lines);
  mark(content, "hx-current", lines.slice(0, 1));
  reveal(lines[0]);
}

function linkClicks(content, save, selected, signal) {
  const select = (event) => {
    const key = event.target.closest("[data-link]")?.dataset.link;
    if (!key) return;
    event.preventDefault(); // A value in a region's first line would fold the region too.
    save("selected", key === selected() ? "" : key);
  };
  content.addEventListener("click", select, { signal });
  content.addEventListener("keydown", (event) => ["Enter", " "].includes(event.key) && select(event), { signal });
}

/** Values are too many for the Tab key, so the left and right arrows go from one to the next. */
function walkValues(content, signal) {
  const walk = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const values = all(content, '[data-link^="value-"]').filter((each) => each.checkVisibility());
    const next = values[Math.max(values.indexOf(event.target) + step, 0)];
    if (!next) return;
    event.preventDefault();
    next.tabIndex = -1;
    next.focus();
  };
  content.addEventListener("keydown", walk, { signal });
}

/** Hover ties an element to its bytes. A drag, or Shift with the arrow keys, picks a slice. */
function linkCells(content, save, signal) {
  const cellAt = (event) => event.target.closest?.("[data-cell]")?.dataset.cell;
  const twins = (cell) => (cell === undefined ? [] : all(content, `[data-cell=${quoted(cell)}]`));
  let anchor;
  let cursor;
  let isDragging = false;
  const moveTo = (cell, extend) => {
    cursor = cell;
    if (!extend || anchor === undefined) anchor = cell;
    save("dragged", [anchor, cursor]);
  };
  const listen = (target, name, handler) => target.addEventListener(name, handler, { signal });

  listen(content, "pointerover", (event) => {
    const cell = cellAt(event);
    mark(content, "hx-hover", twins(cell));
    if (isDragging && cell !== undefined && cell !== cursor) moveTo(cell, true);
  });
  listen(content, "pointerdown", (event) => {
    if (cellAt(event) === undefined) return;
    event.preventDefault();
    content.focus({ preventScroll: true });
    isDragging = true;
    moveTo(cellAt(event), event.shiftKey);
  });
  listen(window, "pointerup", () => (isDragging = false));
  listen(content, "keydown", (event) => {
    const move = { ArrowLeft: [1, -1], ArrowRight: [1, 1], ArrowUp: [2, -1], ArrowDown: [2, 1] }[event.key];
    const first = content.querySelector("[data-cell]");
    if (!move || !first) return;
    event.preventDefault();
    const index = cursor?.split(",").map(Number) ?? [];
    if (index.length >= move[0]) index[index.length - move[0]] += move[1];
    if (twins(cursor).length === 0) moveTo(first.dataset.cell, false);
    else if (twins(index.join(",")).length) moveTo(index.join(","), event.shiftKey);
  });
}

function render({ model, el }) {
  const content = Object.assign(document.createElement("div"), { className: "hx-content", tabIndex: 0 });
  const status = Object.assign(document.createElement("div"), { className: "hx-status", role: "status" });
  content.dataset.lmSuppressShortcuts = "true"; // Or JupyterLab takes the keys for its own.
  el.classList.add("hx-panel");
  el.append(content, status);

  const save = (name, value) => {
    model.set(name, value);
    model.save_changes();
  };
  const updates = {
    selected: () => showSelection(content, status, model.get("selected")),
    found: () => showMatches(content, model.get("found")),
    html: () => {
      content.innerHTML = model.get("html");
      updates.selected();
      updates.found();
    },
  };
  const listeners = new AbortController();
  linkClicks(content, save, () => model.get("selected"), listeners.signal);
  walkValues(content, listeners.signal);
  linkCells(content, save, listeners.signal);
  for (const [name, update] of Object.entries(updates)) model.on(`change:${name}`, update);
  updates.html();

  return () => {
    listeners.abort();
    for (const [name, update] of Object.entries(updates)) model.off(`change:${name}`, update);
  };
}

export default { render };
