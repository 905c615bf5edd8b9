// A widget's output holds its static picture too. JupyterLab always prefers the widget, and shows an error
// if the kernel no longer has it. This prefers the picture then, and leaves the notebook's contents alone.

const WIDGET = "application/vnd.jupyter.widget-view+json";
const WIDGET_COMMS = "jupyter.widget";
const OUR_PICTURE = "<div data-hal-explore>"; // As views/live/panel.py writes it.
const KERNEL_GONE = ["restarting", "autorestarting", "dead"];

/** The id of an output's widget, which is that of its comm, if the widget is one of ours. */
function widgetId(bundle) {
  return String(bundle["text/html"]).startsWith(OUR_PICTURE) ? bundle[WIDGET]?.model_id : undefined;
}

function showPicturesOfLostWidgets({ content: notebook, sessionContext }) {
  let live = new Set();

  const { rendermime } = notebook; // Each notebook has a registry of its own.
  const preferred = rendermime.preferredMimeType.bind(rendermime);
  rendermime.preferredMimeType = (bundle, safe) => {
    const id = widgetId(bundle);
    return preferred(id === undefined || live.has(id) ? bundle : { "text/html": bundle["text/html"] }, safe);
  };

  function redraw(ids) {
    for (const { outputArea } of notebook.widgets) {
      for (let index = 0; index < (outputArea?.model.length ?? 0); index++) {
        if (ids.has(widgetId(outputArea.model.get(index).data))) outputArea.onStateChanged(outputArea.model, index);
      }
    }
  }

  function forgetAll() {
    const lost = live;
    live = new Set();
    redraw(lost);
  }

  /** After the page is loaded again, the kernel may still have the widgets. */
  async function askKernel() {
    const request = sessionContext.session?.kernel?.requestCommInfo({ target_name: WIDGET_COMMS });
    const reply = await request?.catch(() => undefined); // A restart cancels the request.
    const found = new Set(Object.keys(reply?.content.comms ?? {}).filter((id) => !live.has(id)));
    for (const id of found) live.add(id);
    redraw(found);
  }

  sessionContext.iopubMessage.connect((_, { header, content }) => {
    if (header.msg_type === "comm_open" && content.target_name === WIDGET_COMMS) live.add(content.comm_id);
  });
  sessionContext.statusChanged.connect((_, status) => KERNEL_GONE.includes(status) && forgetAll());
  sessionContext.kernelChanged.connect(() => {
    forgetAll();
    askKernel();
  });
  askKernel();
}

export function createPlugin() {
  return {
    id: "hal-explore:saved-widgets",
    description: "Shows the picture of a widget that the kernel no longer has",
    autoStart: true,
    activate(app) {
      app.docRegistry.addWidgetExtension("Notebook", { createNew: showPicturesOfLostWidgets });
    },
  };
}
