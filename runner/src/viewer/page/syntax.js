// Colouring lines of a diff by their syntax, and marking the words that differ. It gives spans of text, never markup.

import { lastName } from "./format.js";
import { common, createLowlight, diffWordsWithSpace } from "./libraries.js";

/** @typedef {{ text: string, classes: string }} Span */
/** @typedef {ReturnType<typeof lowlight.highlight>["children"][number]} Token */

const lowlight = createLowlight(common);
/** A longer line is generated, and slow to colour. */
const LONGEST_LINE = 1000;

/** @param {Token} token @param {string} classes @returns {Span[]} */
function flatten(token, classes) {
  if (token.type !== "element") return token.type === "text" ? [{ text: token.value, classes }] : [];
  const own = [token.properties.className].flat().join(" ");
  return token.children.flatMap((child) => flatten(child, own));
}

/** They are coloured together, since a string or a comment can span lines. @param {Line[]} lines @param {string} path */
function colour(lines, path) {
  const language = lastName(path).split(".").at(-1) ?? "";
  if (!lowlight.registered(language) || lines.some((line) => line.text.length > LONGEST_LINE)) return [];
  const tree = lowlight.highlight(language, lines.map((line) => line.text).join("\n"));
  /** @type {Span[][]} */
  const spans = [[]];
  for (const { text, classes } of tree.children.flatMap((token) => flatten(token, ""))) {
    text.split("\n").forEach((part, position) => {
      if (position > 0) spans.push([]);
      spans.at(-1)?.push({ text: part, classes });
    });
  }
  return lines.map((line, position) => /** @type {const} */ ([line, spans[position] ?? []]));
}

/** For each character of a line, whether its twin lacks it. Null where the two are too unlike. @param {Line} line */
function differences({ text, twin }) {
  if (twin === undefined || text.length + twin.length > 2 * LONGEST_LINE) return null;
  const own = diffWordsWithSpace(twin, text).filter((part) => !part.removed);
  const flags = own.flatMap((part) => Array.from({ length: part.value.length }, () => part.added));
  return flags.filter(Boolean).length > 0.7 * text.length ? null : flags;
}

/** @param {Span[]} spans @param {boolean[]} flags */
function marked(spans, flags) {
  /** @type {Span[]} */
  const parts = [];
  let offset = 0;
  for (const { text, classes: plain } of spans) {
    for (const character of text) {
      const [classes, last] = [flags[offset] ? `${plain} word` : plain, parts.at(-1)];
      if (last?.classes === classes) last.text += character;
      else parts.push({ text: character, classes });
      offset += character.length;
    }
  }
  return parts;
}

/** @param {Line[]} lines @param {string} path @returns {Span[][]} */
export function highlight(lines, path) {
  const sides = [lines.filter((line) => line.old !== null), lines.filter((line) => line.new !== null)];
  const coloured = new Map(sides.flatMap((side) => colour(side, path)));
  return lines.map((line) => {
    const [spans, flags] = [coloured.get(line) ?? [{ text: line.text, classes: "" }], differences(line)];
    return flags ? marked(spans, flags) : spans;
  });
}
