// The explorer as a widget, which asks its kernel for what it did not come with.

import { render } from "./vendor/preact.js";
import { Answers, unpack } from "./answers.js";
import { Model } from "./model.js";
import { html } from "./parts.js";

/** Sends a request, and promises the reply. Every view of a widget hears each reply, so ids are random. */
function connect(model) {
  const waiting = new Map();
  const receive = ({ id }, [data]) => {
    waiting.get(id)?.(unpack(data));
    waiting.delete(id);
  };
  model.on("msg:custom", receive);
  return {
    send: (request) =>
      new Promise((resolve) => {
        const id = Math.random().toString(36);
        waiting.set(id, resolve);
        model.send({ id, ...request });
      }),
    close: () => model.off("msg:custom", receive),
  };
}

/** Tells Python which command is selected, and follows what Python selects, until the returned function is called. */
function selectionSharer(model) {
  let isFirst = true;
  return (command, select) => {
    const follow = () => model.get("selected") !== command && select(model.get("selected"));
    if (isFirst && model.get("selected") !== null) follow();
    else {
      model.set("selected", command);
      model.save_changes();
    }
    isFirst = false;
    model.on("change:selected", follow);
    return () => model.off("change:selected", follow);
  };
}

async function renderWidget({ model, el }) {
  const kernel = connect(model);
  const answers = new Answers((question) => kernel.send({ question }), await unpack(model.get("answers")));
  const host = {
    answers,
    isLive: true,
    record: (entry, texts) => kernel.send({ entry, arguments: texts }),
    shareSelection: selectionSharer(model),
  };
  // Without the attribute, JupyterLab takes the keys for its own.
  render(
    html`<div class="hx-explorer" data-lm-suppress-shortcuts="true"><${Model} host=${host}
      start=${answers.peek(["start"])} /></div>`,
    el,
  );
  return () => {
    render(null, el);
    kernel.close();
  };
}

export default { render: renderWidget };
