// A flow drawn as its graph. Each step stands one column after the last of those that it waits for.

import { MARKS } from "./format.js";
import { html } from "./libraries.js";

const [WIDTH, HEIGHT, COLUMN, ROW] = [150, 44, 190, 56];
const LONGEST_NAME = 16;

/** @param {number[][]} graph */
function layOut(graph) {
  const columns = graph.map(() => 0);
  // A step may wait for one that is written after it, so this goes round until nothing moves.
  for (let hasMoved = true; hasMoved; ) {
    hasMoved = false;
    graph.forEach((earlier, step) => {
      const column = Math.max(0, ...earlier.map((other) => (columns[other] ?? 0) + 1));
      hasMoved ||= column !== columns[step];
      columns[step] = column;
    });
  }
  /** @type {number[]} */
  const filled = [];
  return columns.map((column) => {
    const row = filled[column] ?? 0;
    filled[column] = row + 1;
    return { x: column * COLUMN + 12, y: row * ROW + 12 };
  });
}

/** @param {{ task: TaskPage }} props */
export function Graph({ task }) {
  const places = layOut(task.graph);
  const place = (/** @type {number} */ step) => places[step] ?? { x: 0, y: 0 };
  const edge = (/** @type {number} */ earlier, /** @type {number} */ later) => {
    const [from, to] = [place(earlier), place(later)];
    const [x, y, end] = [from.x + WIDTH, from.y + HEIGHT / 2, to.y + HEIGHT / 2];
    return html`<path d="M${x} ${y} C${x + 24} ${y} ${to.x - 24} ${end} ${to.x} ${end}" />`;
  };
  const nodes = task.steps.map(({ description: name, state }, step) => {
    const earlier = (task.graph[step] ?? []).map((other) => task.steps[other]?.description).join(", ");
    return html`
      <g class="node ${state}" role="listitem" transform="translate(${place(step).x} ${place(step).y})">
        <title>${name}: ${state}${earlier && `, after ${earlier}`}</title>
        <rect width=${WIDTH} height=${HEIGHT} rx="8" />
        <text x="10" y="19">${name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME - 1)}…` : name}</text>
        <text x="10" y="35" class="state">${MARKS[state] ?? "○"} ${state}</text>
      </g>`;
  });
  const [width, height] = [
    Math.max(...places.map((it) => it.x)) + WIDTH,
    Math.max(...places.map((it) => it.y)) + HEIGHT,
  ];
  return html`
    <section>
      <h3>Flow</h3>
      <div class="card graph" tabindex="0" role="group" aria-label="The flow's graph">
        <svg width=${width + 12} height=${height + 12}>
          ${task.graph.map((earlier, step) => earlier.map((other) => edge(other, step)))}
          <g role="list">${nodes}</g>
        </svg>
      </div>
    </section>`;
}
