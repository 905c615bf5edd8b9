// Shows HTML that the kernel made, and adds the links between its parts that data attributes name.

const USES_SHOWN = 40;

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

/** A link to a line. One on another page turns to it, if the listing has pages. */
function lineLink({ line, gutter }, listing, turnTo) {
  const element = listing.querySelector(`[data-line="${line}"]`);
  if (!element && listing.dataset.listing !== "paged") return ` ${gutter || "a line further on"} `;
  return button(gutter || "↑", () => (element ? reveal(element) : turnTo(line)));
}

function button(label, onClick) {
  const element = Object.assign(document.createElement("button"), { textContent: label });
  element.addEventListener("click", onClick);
  return element;
}

/** A value's mentions in line order: those in sight, and those that the kernel lists for other pages. */
function mentionsOf(key, inSight, listing) {
  const here = inSight.map((element) => {
    const line = element.closest("[data-line]");
    const gutter = line.querySelector("[data-gutter]").textContent;
    return { line: Number(line.dataset.line), gutter, defines: "defines" in element.dataset };
  });
  const elsewhere = JSON.parse(listing.dataset.elsewhere ?? "{}")[key] ?? [];
  return [...here, ...elsewhere.map(([line, gutter, defines]) => ({ line, gutter, defines }))].sort(
    (a, b) => a.line - b.line,
  );
}

/** Says where a value, or all the results of a `%0:2`, are defined and used. */
function describeValue(status, key, inSight, turnTo) {
  const listing = inSight[0].closest("[data-listing]");
  const mentions = mentionsOf(key, inSight, listing);
  const link = (mention) => lineLink(mention, listing, turnTo);
  const definition = mentions.find((mention) => mention.defines);
  const uses = [...new Map(mentions.filter((use) => !use.defines).map((use) => [use.line, use])).values()];
  const name = inSight.find((element) => element.dataset.link === key)?.textContent ?? "The selected value";
  status.append(`${name} is defined `, ...(definition ? ["on line ", link(definition)] : ["outside this listing"]));
  status.append(uses.length ? " and used on " : " and not used", ...uses.slice(0, USES_SHOWN).map(link));
  if (uses.length > USES_SHOWN) {
    const rest = uses.slice(USES_SHOWN);
    const more = button(`and ${rest.length} more`, () => {
      const previous = more.previousElementSibling;
      more.replaceWith(...rest.map(link));
      previous?.focus();
    });
    status.append(more);
  }
}

function showSelection(content, status, key, turnTo) {
  const linked = key ? all(content, `[data-link=${quoted(key)}], [data-lit-by~=${quoted(key)}]`) : [];
  mark(content, "hx-lit", linked);
  mark(content, "hx-definition", linked.filter((element) => "defines" in element.dataset));
  status.replaceChildren();
  if (key.startsWith("value-") && linked.length > 0) describeValue(status, key, linked, turnTo);
  else reveal(linked.find((each) => each.dataset.line));
}

/** Opens the folds of a line that hide a part of the text, and returns them. */
function unfold(line, sought) {
  let text = "";
  const hidden = [];
  const walker = document.createTreeWalker(line, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const { data, parentElement } = walker.currentNode;
    if (parentElement.closest("[data-fold] > summary, [data-gutter]")) continue;
    const fold = parentElement.closest("[data-fold]");
    if (fold) hidden.push({ fold, start: text.length, end: text.length + data.length });
    text += data.toLowerCase();
  }
  const hides = ({ start, end }) => {
    const at = text.indexOf(sought.toLowerCase(), start - sought.length + 1);
    return at >= 0 && at < end;
  };
  const opened = hidden.filter(hides).map(({ fold }) => fold);
  for (const fold of opened) fold.open = true;
  return opened;
}

function showMatches(content, numbers, sought) {
  const lines = numbers.map((number) => content.querySelector(`[data-line="${number}"]`)).filter(Boolean);
  mark(content, "hx-match", lines);
  mark(content, "hx-current", lines.slice(0, 1));
  for (const fold of all(content, ".hx-unfolded")) fold.open = false;
  mark(content, "hx-unfolded", lines.length > 0 ? unfold(lines[0], sought) : []);
  reveal(lines[0]);
}

/** Replaces the HTML. The focus goes to the element that takes the focused one's place, and so stays in the widget. */
function replaceHtml(content, html) {
  const focused = content.contains(document.activeElement) ? document.activeElement : null;
  const key = focused?.dataset.link;
  const twins = () => (key ? all(content, `[data-link=${quoted(key)}]`) : []);
  const place = twins().indexOf(focused);
  content.innerHTML = html;
  if (!focused) return;
  const successor = twins()[place] ?? content;
  if (!successor.hasAttribute("tabindex")) successor.tabIndex = -1;
  successor.focus({ preventScroll: true });
}

/** The up and down arrows go from one row or card to the next. */
function walkRows(content, signal) {
  const walk = (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const rows = all(content, '[data-link][tabindex="0"]');
    if (!step || !rows.includes(event.target)) return;
    event.preventDefault();
    rows[rows.indexOf(event.target) + step]?.focus();
  };
  content.addEventListener("keydown", walk, { signal });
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
  el.dataset.lmSuppressShortcuts = "true"; // Or JupyterLab takes the keys for its own.
  el.classList.add("hx-panel");
  el.append(content, status);

  const save = (name, value) => {
    model.set(name, value);
    model.save_changes();
  };
  const updates = {
    selected: () => showSelection(content, status, model.get("selected"), (line) => save("line", line)),
    found: () => showMatches(content, model.get("found"), model.get("sought")),
    sought: () => updates.found(),
    html: () => {
      replaceHtml(content, model.get("html"));
      updates.selected();
      updates.found();
      const wanted = content.querySelector(`[data-line="${model.get("line")}"]`);
      if (wanted) {
        reveal(wanted);
        save("line", -1);
      }
    },
  };
  const listeners = new AbortController();
  linkClicks(content, save, () => model.get("selected"), listeners.signal);
  walkValues(content, listeners.signal);
  walkRows(content, listeners.signal);
  linkCells(content, save, listeners.signal);
  for (const [name, update] of Object.entries(updates)) model.on(`change:${name}`, update);
  updates.html();

  return () => {
    listeners.abort();
    for (const [name, update] of Object.entries(updates)) model.off(`change:${name}`, update);
  };
}

export default { render };
