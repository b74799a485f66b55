// A message's body as elements, folded if it is long.

import { parse } from "./blocks.js";
import { button, copyButton, element, filled, spelled } from "./dom.js";
import { inline } from "./inline.js";
import { marked, snippet } from "./matches.js";

const FOLD_LINES = 24;
const FOLD_CHARACTERS = 2400;
const STEP = 100_000; // characters that the first unfolding shows; each further one doubles them
const MOST_COLOURED = 10_000; // lines of a diff

function codeBlocks(blocks) {
  return blocks.flatMap((block) => {
    if (block.kind === "code") return [block];
    return codeBlocks(block.blocks ?? block.items?.flat() ?? []);
  });
}

function diffClass(line, at, lines) {
  const names = (first) => lines[first]?.startsWith("--- ") && lines[first + 1]?.startsWith("+++ ");
  if (/^(diff|index) /.test(line) || names(at) || names(at - 1)) return "file";
  return { "@": "hunk", "+": "added", "-": "removed" }[line[0]] ?? "";
}

const exact = (text, pattern) => marked(spelled(text), pattern);

function directed(made, direction) {
  made.dir = direction;
  return made;
}

// Draws the first `length` characters of a text.
function drawn(whole, length, pattern) {
  let codes = 0;

  function span(part, inLink) {
    if (typeof part === "string") return marked(part, pattern);
    if (part.kind === "code") return [directed(filled("code", "", exact(part.children.join(""), pattern)), "ltr")];
    const children = part.children.flatMap((each) => span(each, inLink || part.kind === "link"));
    if (part.kind !== "link") return [filled(part.kind, "", children)];
    if (inLink) return children;
    const made = filled("a", "", children);
    Object.assign(made, { href: part.href, target: "_blank", rel: "noopener noreferrer" });
    made.title = made.href;
    return [made];
  }

  const prose = (tag, text) => filled(tag, "", inline(text).flatMap((part) => span(part, false)));
  const all = (blocks) => blocks.map((block) => draw[block.kind](block));

  function item(blocks) {
    const box = /^\[([ xX])\] /.exec(blocks[0]?.kind === "paragraph" ? blocks[0].text : "");
    if (box) blocks[0].text = `${box[1] === " " ? "☐" : "☑"} ${blocks[0].text.slice(4)}`;
    return filled("li", box ? "ticked" : "", all(blocks));
  }

  const draw = {
    paragraph: ({ text }) => prose("p", text),
    // The page has the first two levels.
    heading: ({ level, text }) => prose(`h${Math.min(level + 2, 6)}`, text),
    rule: () => element("hr"),
    quote: ({ blocks }) => directed(filled("blockquote", "", all(blocks)), "auto"),
    list({ start, items }) {
      const made = directed(filled(start === null ? "ul" : "ol", "", items.map(item)), "auto");
      return start === null ? made : Object.assign(made, { start });
    },
    table({ aligned, head, rows }) {
      const cell = (tag, text, at) => Object.assign(prose(tag, text), { className: aligned[at] ?? "" });
      const row = (tag, texts) => filled("tr", "", texts.map((text, at) => cell(tag, text, at)));
      const below = filled("tbody", "", rows.map((each) => row("td", each)));
      const made = element("table", "", element("thead", "", row("th", head)), below);
      return Object.assign(element("div", "table", made), { tabIndex: 0 });
    },
    code({ lines, isDiff, caption }) {
      const coloured = isDiff && lines.length < MOST_COLOURED;
      const rows = (coloured ? lines : [lines.join("\n")]).map((row, at) =>
        filled("span", coloured ? diffClass(row, at, lines) : "", exact(row.replace(/\r$/, "") || " ", pattern)),
      );
      const number = codes++;
      const copy = copyButton("copy", () => codeBlocks(parse(whole))[number].text);
      const pre = Object.assign(element("pre", "", filled("code", "", rows)), { tabIndex: 0 });
      const made = directed(element("div", "code", pre, copy), "ltr");
      return caption ? element("div", "", filled("small", "", marked(caption, pattern)), made) : made;
    },
  };
  return all(parse(whole.slice(0, length)));
}

// `resized` is called when the reader folds or unfolds it. With a pattern, a match is in sight.
export function body(text, pattern, resized, raw = false) {
  const short = text.slice(0, FOLD_CHARACTERS).split("\n", FOLD_LINES).join("\n").length;
  const least = text.length - short < 200 ? text.length : short;
  const made = element("div", "body");
  const more = button("fold", () => change(length < STEP ? STEP : 2 * length));
  const less = button("fold", () => change(least), "Show less");
  let length;

  function show(wanted) {
    length = wanted;
    const asWritten = () => filled("pre", "raw", exact(text.slice(0, length), pattern));
    made.replaceChildren(raw ? asWritten() : filled("div", "", drawn(text, length, pattern)));
    // It may lie beyond the fold, or in what Markdown does not show.
    if (pattern?.test(text) && !made.querySelector("mark")) made.append(snippet(text, pattern));
    const size = `${text.length.toLocaleString()} characters`;
    more.textContent = text.length > Math.max(STEP, 2 * length) ? `Show more of ${size}` : `Show all ${size}`;
    [more.hidden, less.hidden] = [length >= text.length, length === least];
  }

  function change(wanted) {
    show(wanted);
    (more.hidden ? less : more).focus({ preventScroll: wanted !== least });
    resized();
  }

  const match = pattern ? text.search(pattern) : -1;
  show(match > least - 100 && match < STEP ? Math.max(STEP, least) : least);
  return least === text.length ? [made] : [made, element("div", "folds", more, less)];
}
