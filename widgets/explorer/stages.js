// Unpacks the stages of a log, which `views/explorer/log.py` stores as runs of the numbers of distinct lines.

function numbersIn(runs = []) {
  const numbers = [];
  for (let index = 0; index < runs.length; index += 2) {
    for (let step = 0; step < runs[index + 1]; step++) numbers.push(runs[index] + step);
  }
  return numbers;
}

/** A stage's diff, with `old` and `new` as lines of text. */
export async function loadStage(answers, { blockSize }, number) {
  const stage = await answers.ask(["stage", number]);
  const sides = [stage.old, stage.new].map(numbersIn);
  const blockOf = (line) => Math.floor(line / blockSize);
  const wanted = [...new Set(sides.flat().map(blockOf))];
  const blocks = new Map(await Promise.all(wanted.map(async (block) => [block, await answers.ask(["lines", block])])));
  const [old, now] = sides.map((lines) => lines.map((line) => blocks.get(blockOf(line))[line % blockSize]));
  return { ...stage, number, old, new: now };
}

/** The numbers of the lines that a stage removed, added or edited. A stage that is first seen adds them all. */
function changedLines(stage) {
  const [old, now] = [stage.old, stage.new].map(numbersIn);
  if (!stage.rows) return now;
  const changed = [];
  let [before, after] = [0, 0];
  for (const [kind, count] of stage.rows) {
    const removed = kind === "added" ? [] : old.slice(before, (before += count));
    const added = kind === "removed" ? [] : now.slice(after, (after += count));
    if (kind !== "same") changed.push(removed, added);
  }
  return changed.flat();
}

/** The stages with a match in their pass's name, in their scope, or in a line that they changed. */
export async function searchStages(answers, { stages, blockSize, lineCount }, pattern) {
  const matches = (text) => text.search(pattern) >= 0;
  const isMatch = new Uint8Array(lineCount);
  for (let block = 0; block * blockSize < lineCount; block++) {
    isMatch.set((await answers.ask(["lines", block])).map(matches), block * blockSize);
  }
  const found = [];
  for (const [number, { name, title, scope, changed }] of stages.entries()) {
    const changesMatch = async () =>
      changed && changedLines(await answers.ask(["stage", number])).some((line) => isMatch[line]);
    if ([name, title, scope].some(matches) || (await changesMatch())) found.push(number);
  }
  return found;
}
