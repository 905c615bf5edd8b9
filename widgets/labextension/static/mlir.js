// Colours `%%mlir` cells, `.mlir` files and Markdown's `mlir` fences as MLIR.

const MIME_TYPE = "text/x-mlir";
const MAGIC = /^\s*%%mlir(\s|$)/;
const MAGIC_REACH = 200;

/** Each pattern with the highlighting tag of what it matches. The first that matches wins. */
const TOKENS = [
  [/^\/\/.*/, "comment"],
  [/^%%mlir\b/, "meta"],
  [/^"(?:[^"\\]|\\.)*"?/, "string"],
  [/^%[\w$.-]+(?:#\d+)?/, null],
  [/^(?:@(?:"(?:[^"\\]|\\.)*"|[\w$.]+)|\^[\w$.-]+)/, "variableName.definition"],
  [/^#[\w$.]+/, "meta"],
  [/^![\w$.]+/, "atom"],
  [/^-?0x[0-9A-Fa-f]+\b/, "number"],
  [/^(?:(?:\d+|[?*]|\[\d+\])x)+/, "number"],
  [/^-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?/, "number"],
  [/^(?:tensor|memref|vector|complex|index|[su]?i\d+|b?f\d+\w*)(?![\w.])/, "atom"],
  [/^(?:[a-z_]\w*(?:\.\w+)+|module|return|call)(?![\w.]| =)/, "keyword"],
  [/^[\w.$]+/, null],
];

function token(stream) {
  if (stream.eatSpace()) return null;
  const found = TOKENS.find(([pattern]) => stream.match(pattern));
  if (!found) stream.next();
  return found?.[1] ?? null;
}

export async function createPlugin(importShared) {
  const [{ LanguageSupport, StreamLanguage }, { Compartment, EditorState, Prec }, lab] = await Promise.all(
    ["@codemirror/language", "@codemirror/state", "@jupyterlab/codemirror"].map(importShared),
  );
  const mlir = StreamLanguage.define({ name: "mlir", token, languageData: { commentTokens: { line: "//" } } });
  const overriding = Prec.highest(mlir);
  const nothing = [];
  const languageFor = (text) => (MAGIC.test(text) ? overriding : nothing);

  /** Puts MLIR before the notebook's language for as long as the cell starts with the magic. */
  function followMagic(source) {
    const compartment = new Compartment();
    const follow = (transaction) => {
      const wanted = languageFor(transaction.newDoc.sliceString(0, MAGIC_REACH));
      return wanted === compartment.get(transaction.startState) ? null : { effects: compartment.reconfigure(wanted) };
    };
    return [compartment.of(languageFor(source)), EditorState.transactionExtender.of(follow)];
  }

  return {
    id: "hal-explore:mlir",
    description: "Colours MLIR",
    autoStart: true,
    requires: [lab.IEditorLanguageRegistry, lab.IEditorExtensionRegistry],
    activate(app, languages, extensions) {
      languages.addLanguage({ name: "MLIR", mime: MIME_TYPE, extensions: ["mlir"], support: new LanguageSupport(mlir) });
      extensions.addExtension({
        name: "hal-explore:mlir-magic",
        factory: ({ model }) =>
          lab.EditorExtensionRegistry.createImmutableExtension(followMagic(model.sharedModel.getSource())),
      });
    },
  };
}
