// A list of any length, of which only the rows in view are in the page.

import { useLayoutEffect, useState } from "./vendor/hooks.js";
import { lastAtMost, px } from "./format.js";
import { html, useSize } from "./parts.js";

const MARGIN = 120;

/**
 * `tops` has the top of each row, and the bottom of the last. `row` draws one, given its index.
 * Each new `target` is scrolled to: `{index, atTop, scrollLeft}`, of which the last two are optional.
 */
export function Rows({ tops, row, target, width, onSize, ...rest }) {
  const [ref, size] = useSize();
  const [top, setTop] = useState(0);
  useLayoutEffect(() => void onSize?.(size), [size]);
  useLayoutEffect(() => {
    if (!target || target.index < 0 || !size.height) return;
    const box = ref.current;
    const [start, end] = [tops[target.index], tops[target.index + 1]];
    if (target.atTop) box.scrollTop = start - 4;
    else if (start < box.scrollTop || end > box.scrollTop + size.height) box.scrollTop = start - size.height / 3;
    if (target.scrollLeft !== undefined) box.scrollLeft = target.scrollLeft;
    setTop(box.scrollTop);
  }, [target, size.height > 0]);

  const count = tops.length - 1;
  const first = Math.max(lastAtMost(tops, top - MARGIN), 0);
  const last = Math.min(lastAtMost(tops, top + size.height + MARGIN), count - 1);
  const shown = [];
  for (let index = first; index <= last; index++) shown.push(row(index));
  return html`<div ref=${ref} tabindex="0" onScroll=${(event) => setTop(event.target.scrollTop)} ...${rest}>
    <div class="hx-rows" style=${{ height: px(tops[count]), paddingTop: px(tops[first]), width }}>${shown}</div>
  </div>`;
}
