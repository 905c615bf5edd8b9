// hal_explore's explorer. It includes Preact (MIT, copyright Jason Miller) and htm (Apache-2.0, copyright Google Inc.).

/** Makes modules of `[name, source]` pairs, in which each follows what it imports, and imports the last. */
async function link(sources) {
  const urls = new Map();
  for (const [name, source] of sources) {
    const linked = source.replace(/from "(\.\/[\w/]+\.js)"/g, (_, imported) => `from "${urls.get(imported)}"`);
    urls.set(name, URL.createObjectURL(new Blob([linked], { type: "text/javascript" })));
  }
  try {
    return await import(urls.get(sources.at(-1)[0]));
  } finally {
    for (const url of urls.values()) URL.revokeObjectURL(url);
  }
}

/** The widgets of a notebook share one copy of the code that has this digest. */
function linkOnce(digest, sources) {
  return (globalThis[Symbol.for(`hal_explore ${digest}`)] ??= link(sources));
}
