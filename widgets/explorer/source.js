// A text of IR, by rows and by positions.

import { lastAtMost, runningSums } from "./format.js";
import { Scopes } from "./scopes.js";
import { tokensOf } from "./tokens.js";

export class Source {
  #scopes;

  /** `origins` has the line of the user's file for each row, unless the text is that file. */
  constructor(text, origins = null) {
    this.text = text;
    this.origins = origins;
    this.lines = text.split("\n");
    this.starts = runningSums(this.lines.length, (row) => this.lines[row].length + 1);
  }

  get scopes() {
    return (this.#scopes ??= new Scopes(this.text));
  }

  rowAt(position) {
    return lastAtMost(this.starts, position);
  }

  rowOfLine(line) {
    if (!line) return -1;
    return this.origins ? this.origins.indexOf(line) : line <= this.lines.length ? line - 1 : -1;
  }

  lineOfRow(row) {
    return this.origins ? this.origins[row] || "" : row + 1;
  }

  opensRegion(row) {
    return this.lines[row].endsWith("{");
  }

  /** The row that closes the region which this row opens. */
  closingRow(row) {
    return this.rowAt(this.scopes.at(this.starts[row + 1] - 1).close);
  }

  /** The values that a row names, each `{start, text}`. */
  valuesIn(row) {
    const values = this.lines[row].includes("%") ? tokensOf(this.lines[row]) : [];
    return values
      .filter(({ kind }) => kind === "value")
      .map(({ start, text }) => ({ start: this.starts[row] + start, text }));
  }

  /** The rows in which a global pattern matches. */
  rowsMatching(pattern) {
    const rows = [];
    pattern.lastIndex = 0;
    for (let match; (match = pattern.exec(this.text));) {
      rows.push(this.rowAt(match.index));
      pattern.lastIndex = this.starts[rows.at(-1) + 1];
    }
    return rows;
  }
}
