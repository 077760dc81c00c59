// @ts-check
// Everything that comes from the compared files reaches the page as text nodes.
"use strict";

/**
 * @typedef {{name: string, symbol?: string, datum?: boolean, status: string, facets?: string[], note?: string, a: number, b: number}} Stored
 * @typedef {Stored & {id: number, growth: number, haystack: string}} Change
 * @typedef {string[]} Row  its kind, then address, label, text and source for each side
 * @typedef {{note: string, sections: {facet: string, rows: Row[]}[]}} Listing
 */

const ENTRY_HEIGHT = 24; // as in the style sheet
const CHART_COLUMNS = 80;
const CONTEXT = 3;
const ROWS_AT_ONCE = 1000;
const MOST_WORD_PAIRS = 40000;
const EQUAL = "0", REPLACE = "1", DELETE = "2", INSERT = "3", GAP = "g";

/** @param {string} id @returns {any} */
const byId = id => document.getElementById(id);

/** @param {string} tag @param {string} className @param {...(Node|string)} children */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** @param {number} n */
const number = n => n.toLocaleString("en");
/** @param {number} n */
const signed = n => (n > 0 ? "+" : "") + number(n);

/** @type {{batch: number, changes: Stored[], skipped: string[], warnings: string[]}} */
const summary = JSON.parse(byId("summary").textContent);
/** @type {Change[]} */
const changes = summary.changes.map((c, id) => ({...c, id, growth: c.b - c.a, haystack: `${c.name} ${c.symbol ?? ""}`.toLowerCase()}));
const batches = document.querySelectorAll(".listings");

let shown = changes;
/** @type {Change|undefined} */
let selected;

// The list of changes, of which only the visible entries are in the document.

function applyFilters() {
  /** @type {string[]} */
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const status = byId("status").value, facet = byId("facet").value;
  shown = changes.filter(c => (!status || c.status === status) && (!facet || c.facets?.includes(facet)) && words.every(w => c.haystack.includes(w)));
  byId("count").textContent = `${number(shown.length)} of ${number(changes.length)}`;
  byId("entries").style.height = `${shown.length * ENTRY_HEIGHT}px`;
  byId("list").scrollTop = 0;
  select(selected && shown.includes(selected) ? selected : shown[0]);
}

function drawList() {
  const list = byId("list");
  const first = Math.floor(list.scrollTop / ENTRY_HEIGHT);
  const visible = shown.slice(first, first + Math.ceil(list.clientHeight / ENTRY_HEIGHT) + 1);
  byId("entries").replaceChildren(...visible.map((c, i) => {
    const entry = element("div", "entry", element("span", `status ${c.status}`, c.status), element("span", "name", c.name),
      element("span", "kind", c.datum ? "data" : ""), element("span", "growth", signed(c.growth)));
    entry.style.top = `${(first + i) * ENTRY_HEIGHT}px`;
    entry.title = c.name;
    entry.role = "option";
    entry.ariaSelected = String(c === selected);
    entry.onclick = () => select(c);
    return entry;
  }));
}

/** @param {Change|undefined} change */
function select(change) {
  selected = change;
  if (change) {
    const list = byId("list"), top = shown.indexOf(change) * ENTRY_HEIGHT;
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ENTRY_HEIGHT - list.clientHeight));
  }
  drawList();
  drawChart();
  drawDetail(change).catch(error => byId("detail").append(element("p", "note", `The listing cannot be read: ${error}`)));
}

// The chart: the largest changes in size among those shown, growth first.

function drawChart() {
  const resized = shown.filter(c => c.growth !== 0);
  const largest = resized.sort((x, y) => Math.abs(y.growth) - Math.abs(x.growth)).slice(0, CHART_COLUMNS).sort((x, y) => y.growth - x.growth);
  const up = Math.max(0, largest[0]?.growth ?? 0), down = Math.max(0, -(largest.at(-1)?.growth ?? 0));
  /** @param {number} sign */
  const total = sign => {
    const group = resized.filter(c => Math.sign(c.growth) === sign);
    return `${number(group.length)} ${sign > 0 ? "grew" : "shrank"} (${signed(group.reduce((sum, c) => sum + c.growth, 0))} bytes)`;
  };
  const caption = largest.length === 0 ? "No change in size."
    : `Size: ${total(1)}, ${total(-1)}. Bars: the ${largest.length} largest changes, from ${signed(largest[0].growth)} to ${signed(largest[largest.length - 1].growth)} bytes.`;
  byId("caption").textContent = caption;

  const chart = byId("chart");
  chart.hidden = largest.length === 0;
  chart.style.setProperty("--zero", `${100 * up / (up + down || 1)}%`);
  chart.onmouseleave = () => { byId("caption").textContent = caption; };
  chart.replaceChildren(...largest.map(c => {
    const bar = element("div", c.growth > 0 ? "bar grew" : "bar shrank");
    bar.style.height = `${100 * Math.abs(c.growth) / (up + down)}%`;
    const column = element("div", c === selected ? "column selected" : "column", bar);
    column.onmouseenter = () => { byId("caption").textContent = `${signed(c.growth)} bytes: ${c.name}`; };
    column.onclick = () => select(c);
    return column;
  }));
}

// The side-by-side listing of the selected change.

/** @type {{index: number, listings: Promise<Listing[]>}|undefined} */
let unpacked;

/** @param {number} index @returns {Promise<Listing[]>} */
async function unpack(index) {
  const bytes = Uint8Array.from(atob(batches[index].textContent ?? ""), c => c.charCodeAt(0));
  const text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  /** @type {Listing[]} */
  const listings = [];
  for (const line of text.split("\n")) {
    const row = line.split("\t");
    if (row[0] === "f") listings.push({note: row[1], sections: []});
    else if (row[0] === "s") listings.at(-1)?.sections.push({facet: row[1], rows: []});
    else if (line) listings.at(-1)?.sections.at(-1)?.rows.push(row);
  }
  return listings;
}

/** @param {Change|undefined} change */
async function drawDetail(change) {
  const detail = byId("detail");
  delete detail.dataset.shows;
  if (!change) {
    detail.replaceChildren(element("p", "empty", changes.length ? "Nothing matches." : "There is no change to show."));
    return;
  }
  const index = Math.floor(change.id / summary.batch);
  if (unpacked?.index !== index) unpacked = {index, listings: unpack(index)};
  const listing = (await unpacked.listings)[change.id % summary.batch];
  if (change !== selected) return;

  const about = [`${number(change.a)} → ${number(change.b)} bytes`, change.facets?.join(", "), change.symbol].filter(Boolean);
  detail.replaceChildren(
    element("h2", "", change.name),
    element("p", "about", element("span", change.status, change.status), ` · ${about.join(" · ")}`),
    ...[change.note, listing.note].flatMap(note => note ? [element("p", "note", note)] : []),
    ...listing.sections.flatMap(s => [element("h3", "", s.facet), drawTable(s.rows)]));
  detail.scrollTop = 0;
  detail.dataset.shows = change.id;
}

/** @param {Row[]} rows */
function drawTable(rows) {
  const columns = element("colgroup", ""), heading = element("tr", "");
  for (const [side, name] of /** @type {const} */ ([[1, "name-a"], [5, "name-b"]])) {
    const digits = rows.reduce((most, row) => Math.max(most, row[side]?.length ?? 0), 0);
    const address = element("col", ""), title = element("th", "", byId(name).textContent);
    address.style.width = `calc(${digits}ch + 14px)`;
    title.setAttribute("colspan", "2");
    columns.append(address, element("col", ""));
    heading.append(title);
  }
  return element("table", "", columns, element("thead", "", heading), element("tbody", "", ...drawFolded(rows, 0)));
}

/** @param {Row} row */
const isEqual = row => row[0] === EQUAL || row[0] === GAP;

/** Draws rows from start on, with long runs of equal ones folded away.
 * @param {Row[]} rows @param {number} start @returns {HTMLElement[]} */
function drawFolded(rows, start) {
  const out = [];
  for (let i = start; i < rows.length;) {
    if (out.length >= ROWS_AT_ONCE) return [...out, fold(`${number(rows.length - i)} more lines`, () => drawFolded(rows, i))];
    let end = i;
    while (end < rows.length && isEqual(rows[end])) end++;
    const from = i === 0 ? 0 : i + CONTEXT, to = end === rows.length ? end : end - CONTEXT;
    if (to - from > 1) {
      const hidden = rows.slice(from, to);
      const count = hidden.reduce((sum, row) => sum + (row[0] === GAP ? Number(row[1]) : 1), 0);
      out.push(...rows.slice(i, from).map(drawRow), fold(`${number(count)} equal lines`, () => hidden.map(drawRow)), ...rows.slice(to, end).map(drawRow));
    } else {
      end = Math.max(end, i + 1);
      out.push(...rows.slice(i, end).map(drawRow));
    }
    i = end;
  }
  return out;
}

/** @param {string} text @param {() => HTMLElement[]} [unfold] */
function fold(text, unfold) {
  const cell = element("td", "", unfold ? element("button", "", `Show ${text}`) : text);
  cell.setAttribute("colspan", "4");
  const row = element("tr", "fold", cell);
  if (unfold) row.onclick = () => row.replaceWith(...unfold());
  return row;
}

/** @param {Row} row */
function drawRow(row) {
  const kind = row[0];
  if (kind === GAP) return fold(`${number(Number(row[1]))} equal lines are not in this page`);
  /** @param {string[]} fields @param {string} other @param {boolean} absent @param {string} changed */
  const side = ([address, label, text, source], other, absent, changed) => {
    const style = absent ? "absent" : kind === EQUAL ? "" : changed;
    return [element("td", `address ${style}`, (label && address ? "\n" : "") + address), element("td", `text ${style}`,
      label && element("span", "label", `${label}:`), source && element("span", "source", source),
      ...(kind === REPLACE ? highlight(text, other) : [text]))];
  };
  return element("tr", "", ...side(row.slice(1, 5), row[7], kind === INSERT, "old"), ...side(row.slice(5), row[3], kind === DELETE, "new"));
}

/** Marks the words of text that are not in its longest common subsequence with other.
 * @param {string} text @param {string} other @returns {(Node|string)[]} */
function highlight(text, other) {
  const [ours, theirs] = [text, other].map(s => s.match(/\w+|\s+|[^]/gu) ?? []);
  if (ours.length * theirs.length > MOST_WORD_PAIRS) return [text];
  // common[i][j] is the length of that subsequence from word i and word j on.
  const common = Array.from({length: ours.length + 1}, () => new Uint16Array(theirs.length + 1));
  for (let i = ours.length - 1; i >= 0; i--) {
    for (let j = theirs.length - 1; j >= 0; j--) {
      common[i][j] = ours[i] === theirs[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const runs = [""]; // shared and changed, by turns
  for (let i = 0, j = 0; i < ours.length; i++) {
    while (j < theirs.length && ours[i] !== theirs[j] && common[i][j + 1] > common[i + 1][j]) j++;
    const shared = ours[i] === theirs[j];
    if (shared) j++;
    if (shared !== (runs.length % 2 === 1)) runs.push("");
    runs[runs.length - 1] += ours[i];
  }
  return runs.map((run, i) => i % 2 ? element("mark", "", run) : run);
}

// Start.

for (const [id, lines] of /** @type {const} */ ([["skipped", summary.skipped], ["warnings", summary.warnings]])) {
  const box = byId(id);
  box.hidden = lines.length === 0;
  box.firstChild.textContent = `${id[0].toUpperCase()}${id.slice(1)}: ${number(lines.length)}`;
  box.lastChild.textContent = lines.join("\n");
}
for (const [id, values] of /** @type {const} */ ([["status", changes.map(c => c.status)], ["facet", changes.flatMap(c => c.facets ?? [])]])) {
  byId(id).append(...[...new Set(values)].sort().map(value => new Option(value)));
}
for (const id of ["search", "status", "facet"]) byId(id).oninput = applyFilters;
byId("list").onscroll = drawList;
new ResizeObserver(drawList).observe(byId("list"));

byId("theme").onclick = () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
};

document.onkeydown = event => {
  if (event.target instanceof HTMLSelectElement || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/" && event.target !== byId("search")) {
    byId("search").select();
  } else if (selected && (event.key === "ArrowDown" || event.key === "ArrowUp")) {
    select(shown[shown.indexOf(selected) + (event.key === "ArrowDown" ? 1 : -1)] ?? selected);
  } else {
    return;
  }
  event.preventDefault();
};

applyFilters();
