// Asks Python's side, through a kernel or in a report's own data, and keeps what it says.

import { useEffect, useState } from "./vendor/hooks.js";

export function unpack(gzipped) {
  const stream = new Blob([gzipped]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

export class Answers {
  #promises = new Map();
  #known = new Map();

  /** `request` takes a question, such as `["command", 0, 12]`, and promises its answer. */
  constructor(request, known = {}) {
    this.request = request;
    for (const [key, answer] of Object.entries(known)) this.#known.set(key, answer);
  }

  peek(question) {
    return this.#known.get(question.join("/"));
  }

  async ask(question) {
    const key = question.join("/");
    if (!this.#known.has(key)) {
      if (!this.#promises.has(key)) this.#promises.set(key, this.request(question));
      this.#known.set(key, await this.#promises.get(key));
    }
    return this.#known.get(key);
  }
}

/** The answer, or undefined while it is on its way or there is no question. */
export function useAnswer(answers, question) {
  const [, setArrived] = useState();
  const answer = question ? answers.peek(question) : undefined;
  useEffect(() => {
    if (question && answer === undefined) answers.ask(question).then(() => setArrived({}));
  }, [answers, question?.join("/")]);
  return answer;
}
