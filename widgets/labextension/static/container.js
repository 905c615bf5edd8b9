// JupyterLab loads a prebuilt extension as a Module Federation container: an object with `init` and `get`.
// A bundler usually generates it. Written out, it lets the plugins be plain ES modules with no build step.
// The server lets browsers cache an extension's files for a year, so rename this one if it changes.
(() => {
  const here = document.currentScript.src;
  let sharedScope;

  /** JupyterLab's own instance of a package. Tokens and CodeMirror's facets work only with that one. */
  async function importShared(name) {
    const versions = Object.values(sharedScope[name]);
    const factory = await (versions.find((version) => version.loaded) ?? versions[0]).get();
    return factory();
  }

  async function loadPlugin(file) {
    const { createPlugin } = await import(new URL(`${file}?uncached=${Date.now()}`, here));
    return createPlugin(importShared);
  }

  (window._JUPYTERLAB ??= {})["hal-explore"] = {
    init(scope) {
      sharedScope = scope;
    },
    async get() {
      const plugins = await Promise.all(["mlir.js", "saved_widgets.js"].map(loadPlugin));
      return () => ({ __esModule: true, default: plugins });
    },
  };
})();
