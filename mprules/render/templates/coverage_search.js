// Search keeps the rows in which every word starts a word of the row, or of a heading above it.

const ROWS = ".row, tbody tr";
const LINES = "div, p, td, th, dt, dd, pre, h1, h2, h3, h4, text";
const JOINED = /^(\p{L}\p{Ll}|\p{Lu}\p{Lu}|\p{N}\p{N})$/u; // Two characters of one word; camelCase has several.

/** The text that an element shows, and the offset in it of each text node. */
function visibleText(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const found = { text: "", pieces: [] };
  let line;
  while (walker.nextNode()) {
    const node = walker.currentNode;
    const parent = node.parentElement;
    if (!parent.checkVisibility() || parent.matches("details")) continue;
    if (line !== (line = parent.closest(LINES))) found.text += "\n";
    found.pieces.push([node, found.text.length]);
    found.text += node.data;
  }
  return found;
}

/** For each pattern, the [start, end] of its matches in an element. */
function scan(element, patterns) {
  const { text, pieces } = visibleText(element);
  const startsWord = ({ index }) => !JOINED.test(text.slice(index - 1, index + 1));
  const span = (match) => [match.index, match.index + match[0].length];
  return { pieces, spans: patterns.map((pattern) => [...text.matchAll(pattern)].filter(startsWord).map(span)) };
}

/** Wraps a scan's matches in <mark>. One that crosses elements takes several, of which the first has class "hit". */
function highlight({ pieces, spans }) {
  const merged = [];
  for (const [start, end] of spans.flat().sort((a, b) => a[0] - b[0])) {
    const last = merged.at(-1);
    if (last && start < last[1]) last[1] = Math.max(last[1], end);
    else merged.push([start, end]);
  }
  for (const [start, end] of merged.reverse()) {
    for (const [node, offset] of pieces) {
      const [from, to] = [Math.max(start - offset, 0), Math.min(end - offset, node.length)];
      if (from >= to) continue;
      const isDrawn = node.parentElement instanceof SVGElement;
      const mark = isDrawn ? document.createElementNS(node.parentElement.namespaceURI, "tspan") : document.createElement("mark");
      mark.classList.add("match");
      mark.classList.toggle("hit", start >= offset);
      const matched = node.splitText(from);
      matched.splitText(to - from);
      matched.replaceWith(mark);
      mark.append(matched);
    }
  }
}

function clearFilter() {
  for (const mark of document.querySelectorAll(".match")) {
    const parent = mark.parentNode;
    mark.replaceWith(...mark.childNodes);
    parent.normalize();
  }
  for (const element of document.querySelectorAll(".unmatched")) element.classList.remove("unmatched");
}

/** The headings that a row stands under, nearest first. */
function headingsOf(row) {
  const box = row.parentElement.closest(".group, section");
  return box ? [...box.querySelectorAll(":scope > .context"), ...headingsOf(box)] : [];
}

/** Hides what does not match, highlights the rest, and returns the matches in order. */
function filter(words) {
  const patterns = words.map((word) => new RegExp(word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "giu"));
  const main = document.querySelector("main");
  // All is read before anything is changed, so that styles are computed once.
  const scans = new Map([...main.querySelectorAll(`${ROWS}, .context, thead`)].map((each) => [each, scan(each, patterns)]));
  const holdsAll = (parts) => patterns.every((_, word) => parts.some((part) => scans.get(part).spans[word].length));
  const kept = new Set([...main.querySelectorAll(ROWS)].filter((row) => holdsAll([row, ...headingsOf(row)])));
  const marked = new Set();
  for (const head of main.querySelectorAll("thead")) {
    // A column's title finds its whole table, unless some rows match by themselves.
    const rows = [...head.nextElementSibling.rows];
    if (rows.some((row) => kept.has(row)) || !holdsAll([head, ...headingsOf(head)])) continue;
    marked.add(head);
    for (const row of rows) kept.add(row);
  }
  for (const row of kept) for (const part of [row, ...headingsOf(row)]) marked.add(part);
  for (const part of marked) highlight(scans.get(part));
  for (const row of main.querySelectorAll(ROWS)) row.classList.toggle("unmatched", !kept.has(row));
  for (const box of main.querySelectorAll(".group, section")) {
    box.classList.toggle("unmatched", !box.querySelector(`:is(${ROWS}):not(.unmatched)`));
  }
  return [...main.querySelectorAll(".hit")];
}
