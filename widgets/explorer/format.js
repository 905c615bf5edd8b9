// Numbers as text, and a search in sorted ones.

const grouped = new Intl.NumberFormat("en-US");

export const number = (value) => grouped.format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
export const px = (value) => `${value}px`;

const rounded = (value) => (value >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

export function bytes(size) {
  const power = clamp(Math.floor(Math.log2(size) / 10), 0, 4);
  return `${rounded(size / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  if (seconds === 0) return "0";
  const power = clamp(Math.ceil(-Math.log10(seconds) / 3), 0, 3);
  return `${rounded(seconds * 1000 ** power)} ${["s", "ms", "µs", "ns"][power]}`;
}

/** The index of the last of some sorted numbers that is at most `value`, or -1. */
export function lastAtMost(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** 0, and then the sum of the sizes up to each item's end. */
export function runningSums(count, sizeOf) {
  const sums = new Float64Array(count + 1);
  for (let index = 0; index < count; index++) sums[index + 1] = sums[index] + sizeOf(index);
  return sums;
}

export const literally = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
