// Resolves the names of values by MLIR's rules of scope, in text that may never have been parsed, as a log's.
//
// A result or a block's argument is in scope in the braces around it. A name that is not in scope where it
// is first met is an argument of that op's regions, as in `scf.for %i`, and lasts until they end.

import { lastAtMost, literally } from "./format.js";

const SYNTAX = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"|\/\/.*|[{}^]/g;
const RESULTS_END = /(?:\s*,\s*%[\w$.-]+(?::\d+)?)*\s*=\s*["a-z_]/y;
const IN_BLOCK_LABEL = /^\s*\^[\w$.-]+\((?:(?!\)\s*:).)*$/;

export class Scopes {
  #braces = [];
  #scopeAfter = [];
  #blockNames = [];
  /** The start and end of each string or comment that has a "%". */
  #quoted = [];

  constructor(text) {
    this.text = text;
    let scope = (this.root = { parent: null, open: -1, close: text.length });
    for (const { 0: token, index } of text.matchAll(SYNTAX)) {
      if (token === "^") this.#blockNames.push(index);
      else if (token.length > 1) token.includes("%") && this.#quoted.push(index, index + token.length);
      else if (token === "{" || scope.parent) {
        if (token === "}") scope.close = index;
        scope = token === "{" ? { parent: scope, open: index, close: text.length } : scope.parent;
        this.#braces.push(index);
        this.#scopeAfter.push(scope);
      }
    }
  }

  /** The innermost braces around a position: `{parent, open, close}`. */
  at(position) {
    return this.#scopeAfter[lastAtMost(this.#braces, position)] ?? this.root;
  }

  /**
   * The definition and the uses of the value that is named at `start`, each `{start, text}`.
   * A caller who knows the scope that defines it may give that, to save a search of the whole text.
   */
  value(start, text, within = this.root) {
    const mentions = this.#mentions(text.replace(/[#:]\d+$/, ""), within);
    this.#resolve(mentions);
    const definition = mentions.find((mention) => mention.start === start)?.definition;
    if (!definition) return null;
    const member = (name) => /#(\d+)$/.exec(name)?.[1] ?? "0";
    const isSame = (use) => text.includes(":") || member(use.text) === member(text);
    const uses = mentions.filter((use) => use.definition === definition && use !== definition && isSame(use));
    return { text, definition, uses };
  }

  #mentions(name, within) {
    const pattern = new RegExp(String.raw`${literally(name)}(?![\w$.-])(?:[#:]\d+\b)?`, "g");
    const from = within.open + 1;
    return [...this.text.slice(from, within.close).matchAll(pattern)]
      .map((match) => ({ start: from + match.index, text: match[0], scope: this.at(from + match.index) }))
      .filter(({ start }) => lastAtMost(this.#quoted, start) % 2 !== 0);
  }

  #resolve(mentions) {
    const declared = Map.groupBy(
      mentions.filter((mention) => this.#isDeclared(mention)),
      ({ scope }) => scope,
    );
    for (const definitions of declared.values()) for (const own of definitions) own.definition = own;
    const latest = new Map();
    for (const mention of mentions) {
      mention.definition ??= this.#earlier(mention, latest) ?? this.#inLaterBlock(mention, declared);
      if (!mention.definition) Object.assign(mention, { definition: mention, until: this.#endOfRegions(mention) });
      if (mention.definition === mention) latest.set(mention.scope, mention);
    }
  }

  /** Whether it is a result, or an argument in a block's label. */
  #isDeclared({ start, text }) {
    const end = (RESULTS_END.lastIndex = start + text.length);
    if (RESULTS_END.test(this.text)) return true;
    if (!/^\s*:/.test(this.text.slice(end, end + 4))) return false;
    return IN_BLOCK_LABEL.test(this.text.slice(this.text.lastIndexOf("\n", start) + 1, start));
  }

  #earlier(use, latest) {
    for (let scope = use.scope; scope; scope = scope.parent) {
      const found = latest.get(scope);
      if (!found) continue;
      if (found.until === undefined) return found;
      // Outside its regions, an argument is named again only by a tied result, as in `(%a: type) -> %a`.
      if (use.start < found.until && (scope !== use.scope || use.start < this.#endOfLine(found.start))) return found;
    }
  }

  #endOfLine(position) {
    const end = this.text.indexOf("\n", position);
    return end < 0 ? this.text.length : end;
  }

  #inLaterBlock(use, declared) {
    const block = (mention) => lastAtMost(this.#blockNames, mention.start);
    for (let scope = use.scope; scope; scope = scope.parent) {
      const found = declared.get(scope)?.find((later) => block(later) > block(use));
      if (found) return found;
    }
  }

  /** Braces before the first region hold sizes or attributes. A later region opens where the last one ends. */
  #endOfRegions({ start, scope }) {
    let end;
    for (let position = start; ;) {
      const next = this.#scopeAfter[lastAtMost(this.#braces, position) + 1];
      if (next?.parent !== scope || (end && this.#endOfLine(end) < next.open)) return end ?? this.#endOfLine(start);
      const inside = this.text.slice(next.open, next.close);
      const isRegion = inside.includes("\n") || (inside.includes("%") && /[\s(]/.test(this.text[next.open - 1]));
      if (end || isRegion) end = next.close;
      position = next.close;
    }
  }
}
