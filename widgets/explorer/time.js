// The times of a call's commands, end to end, with a track for each kind of kernel, the slowest first.

import { useMemo } from "./vendor/hooks.js";
import { duration, runningSums } from "./format.js";
import { classes, html, useSize } from "./parts.js";
import { AXIS_HEIGHT, blockAt, Blocks, blockUnder, ticksOf, Timeline, useAxis } from "./timeline.js";

const [LEFT, TRACK_HEIGHT, LONGEST_NAME] = [170, 22, 20];

function tracksOf(call) {
  const timed = call.commands.filter(({ seconds }) => seconds !== null);
  const tracks = [...Map.groupBy(timed, ({ kind }) => kind)].map(([kind, commands]) => {
    return { kind, commands, seconds: commands.reduce((sum, { seconds }) => sum + seconds, 0) };
  });
  return tracks.sort((a, b) => b.seconds - a.seconds);
}

export function Time({ call, selection, lit, found, select, commandKeys }) {
  const sized = useSize();
  const tracks = useMemo(() => tracksOf(call), [call]);
  const starts = useMemo(
    () => runningSums(call.commands.length, (number) => call.commands[number].seconds ?? 0),
    [call],
  );
  const total = starts.at(-1) || 1;
  const focus =
    selection.command === undefined ? undefined : (starts[selection.command] + starts[selection.command + 1]) / 2;
  const axis = useAxis({ total, least: total / 1e6, left: LEFT, width: sized[1].width, focus });
  const height = Math.max(AXIS_HEIGHT + tracks.length * TRACK_HEIGHT, sized[1].height);
  const yOf = (track) => AXIS_HEIGHT + track * TRACK_HEIGHT;
  const share = (seconds) => `${((100 * seconds) / total).toFixed(seconds < total / 10 ? 1 : 0)}%`;

  const blocks = tracks.flatMap(({ commands }, track) =>
    commands
      .filter(({ number }) => starts[number + 1] >= axis.from && starts[number] <= axis.to)
      .map((command) => {
        const { number } = command;
        const isLit =
          number === selection.command ||
          ((selection.command === undefined || selection.tensors) && lit.commands.has(number));
        const look = classes(command.colour, isLit && "hx-linked", found && !found.has(number) && "hx-dimmed");
        return blockAt(axis, starts[number], starts[number + 1], yOf(track), TRACK_HEIGHT - 3, {
          command,
          look,
          label: `${number}`,
        });
      }),
  );
  const pick = (x, y) => {
    const { command } = blockUnder(blocks, x, y) ?? {};
    if (!command) return null;
    const lines = [
      `${command.number} ${command.label}`,
      `${duration(command.seconds)}, ${share(command.seconds)} of all commands' time`,
    ];
    return { selection: { command: command.number }, lines };
  };
  return html`<${Timeline} label="Times of commands" sized=${sized} height=${height} axis=${axis} pick=${pick}
    select=${select} keys=${commandKeys}>
    <text x="10" y="10">${duration(starts.at(-1))}, end to end</text>
    ${tracks.map(
      ({ kind, seconds }, track) => html`<g class="hx-lane" key=${kind}>
      <title>${kind}: ${duration(seconds)}</title>
      <rect x=${axis.left} y=${yOf(track)} width=${axis.right - axis.left} height=${TRACK_HEIGHT - 4} rx="2" />
      <text class="hx-lane-name" x="10" y=${yOf(track) + 9}>
        ${kind.length > LONGEST_NAME ? `${kind.slice(0, LONGEST_NAME - 1)}…` : kind}</text>
      <text x=${axis.left - 6} y=${yOf(track) + 9} text-anchor="end">${share(seconds)}</text>
    </g>`,
    )}
    ${ticksOf(axis).map(
      (tick) => html`<path class="hx-tick" d=${`M${axis.x(tick)} 4V${height}`} />
      ${axis.x(tick) < axis.right - 30 && html`<text x=${axis.x(tick) + 4} y="10">${duration(tick)}</text>`}`,
    )}
    <${Blocks} blocks=${blocks} />
  <//>`;
}
