// A patch as one coloured card a file.

import { element } from "./dom.js";

const LINES_SHOWN = 2000;
const FILES_SHOWN = 300;
const FILES_OPEN = 8;
/** @type {Record<string, string>} */
const KINDS = { "+": "added", "-": "removed", "@": "hunk" };

/** @param {string} patch */
export function drawDiff(patch) {
  const files = `\n${patch}`.split("\ndiff --git ").slice(1);
  const rest =
    files.length > FILES_SHOWN ? "bidctl task diff has the rest." : files.length ? null : "No files changed.";
  return [...files.slice(0, FILES_SHOWN).map(drawFile), ...(rest ? [element("p", "muted empty card", rest)] : [])];
}

/** @param {string} text @param {number} position */
function drawFile(text, position) {
  const [names = "", ...all] = text.replace(/\n$/, "").split("\n");
  // The line is `a/NAME b/NAME`, and a name can hold anything.
  const name = names.slice(0, (names.length - 1) / 2).replace("a/", "");
  const lines = all.slice(
    Math.max(
      0,
      all.findIndex((line) => line.startsWith("@@")),
    ),
  );
  const count = (/** @type {string} */ sign) => `${sign}${lines.filter((line) => line.startsWith(sign)).length}`;
  const shown =
    lines.length > LINES_SHOWN ? [...lines.slice(0, LINES_SHOWN), "@@ bidctl task diff has the rest"] : lines;
  const counts = element(
    "span",
    "end",
    element("span", "completed", count("+")),
    " ",
    element("span", "failed", count("-")),
  );
  const body = element("pre", "", ...shown.map((line) => element("span", KINDS[line.charAt(0)] ?? "", line)));
  const details = element("details", "file card", element("summary", "", element("code", "", name), counts), body);
  return Object.assign(details, { open: position < FILES_OPEN });
}
