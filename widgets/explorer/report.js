// The report: the explorer's pages, with answers from the blocks of data in its own file.

import { render } from "./vendor/preact.js";
import { useState } from "./vendor/hooks.js";
import { Answers, unpack } from "./answers.js";
import { Log } from "./log.js";
import { Model } from "./model.js";
import { html, Picture } from "./parts.js";

const PicturePage = ({ start }) => html`<div class="hx-page hx-details"><${Picture} source=${start.html} /></div>`;
const VIEWS = { model: Model, log: Log, picture: PicturePage };

function unpackElement(element) {
  const characters = atob(element.textContent);
  const data = new Uint8Array(characters.length);
  for (let index = 0; index < data.length; index++) data[index] = characters.charCodeAt(index);
  return unpack(data);
}

function Report({ pages }) {
  const [chosen, choose] = useState(0);
  const tab = ({ start }, index) =>
    html`<button role="tab" aria-selected=${index === chosen} onClick=${() => choose(index)}>${start.tab}</button>`;
  return html`<div class="hx-explorer hx-report">
    ${pages.length > 1 && html`<nav class="hx-tabs"><div role="tablist">${pages.map(tab)}</div></nav>`}
    <${VIEWS[pages[chosen].start.kind]} key=${chosen} ...${pages[chosen]} />
  </div>`;
}

const index = await unpackElement(document.querySelector("[data-role=index]"));
const elements = document.querySelectorAll("[data-role=answers]");
const places = new Map(index.keys.flatMap((keys, block) => keys.map((key, place) => [key, { block, place }])));
const blocks = [];

async function openPage(number) {
  const answers = new Answers(async (question) => {
    const { block, place } = places.get([number, ...question].join("/"));
    return (await (blocks[block] ??= unpackElement(elements[block])))[place];
  });
  return { host: { answers, isLive: false }, start: await answers.ask(["start"]) };
}

const pages = await Promise.all(Array.from({ length: index.pages }, (_, number) => openPage(number)));
render(html`<${Report} pages=${pages} />`, document.body.appendChild(document.createElement("main")));
