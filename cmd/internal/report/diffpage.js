// @ts-check

/**
 * @typedef {{name: string, symbol?: string, file?: string, sources?: string[], kind: string, status: string, facets?: string[], note?: string, a: number, b: number}} Stored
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

/** @param {number} n */
const signed = n => (n > 0 ? "+" : "") + number(n);

/** @type {{batch: number, changes: Stored[], skipped: string[], warnings: string[]}} */
const summary = JSON.parse(byId("summary").textContent);
/** @type {Change[]} */
const changes = summary.changes.map((c, id) => ({...c, id, growth: c.b - c.a, haystack: `${c.name} ${c.symbol ?? ""} ${c.sources?.join(" ") ?? ""}`.toLowerCase()}));
const batches = document.querySelectorAll(".listings");

let shown = changes;
/** @type {Change|undefined} */
let selected;

// The list of changes, of which only the visible entries are in the document.

const filter = whenChanged(() => {
  const words = view.get("search").toLowerCase().split(/\s+/);
  const [kind, status, facet, file] = ["kind", "status", "facet", "file"].map(view.get);
  shown = changes.filter(c => (!kind || c.kind === kind) && (!status || c.status === status) && (!facet || c.facets?.includes(facet)) &&
    (!file || `${c.file}/`.startsWith(`${file}/`)) && words.every(w => c.haystack.includes(w)));
  byId("count").textContent = `${number(shown.length)} of ${number(changes.length)}`;
  byId("entries").style.height = `${shown.length * ENTRY_HEIGHT}px`;
  for (const button of byId("files").querySelectorAll("button")) button.ariaPressed = String(button.value === file);
});

const showListing = whenChanged(() => drawDetail(selected).catch(error => byId("detail").append(element("p", "note", `The listing cannot be read: ${error}`))));

function draw() {
  filter(...["search", "kind", "status", "facet", "file"].map(view.get));
  selected = shown.find(c => String(c.id) === view.get("change")) ?? shown[0];
  const list = byId("list"), top = Math.max(shown.indexOf(selected), 0) * ENTRY_HEIGHT;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ENTRY_HEIGHT - list.clientHeight));
  drawList();
  drawChart();
  showListing(selected);
}

/** Draws the files that hold some changes, from a folder down. @param {Change[]} within @param {string} folder @returns {HTMLElement[]} */
function drawFiles(within, folder) {
  const groups = Map.groupBy(within, c => c.file?.slice(folder.length).split("/")[0] ?? "");
  return [...groups].filter(([name]) => name).sort(([a], [b]) => (a < b ? -1 : 1)).map(([name, members]) => {
    let path = folder + name;
    // A folder that holds just one thing shares its row.
    for (let next; (next = members[0].file?.slice(path.length + 1).split("/")[0]) && members.every(c => `${c.file}/`.startsWith(`${path}/${next}/`));) path += `/${next}`;
    const button = Object.assign(element("button", "", `${path.slice(folder.length)} (${number(members.length)})`), {value: path});
    button.onclick = () => view.set({file: view.get("file") === path ? "" : path});
    const inside = drawFiles(members, `${path}/`);
    if (inside.length === 0) return element("div", "", button);
    return Object.assign(element("details", "", element("summary", "", button), ...inside), {open: inside.length <= 12 || view.get("file").startsWith(path)});
  });
}

function drawList() {
  const list = byId("list");
  const first = Math.floor(list.scrollTop / ENTRY_HEIGHT);
  const visible = shown.slice(first, first + Math.ceil(list.clientHeight / ENTRY_HEIGHT) + 1);
  byId("entries").replaceChildren(...visible.map((c, i) => {
    const entry = element("div", "entry", element("span", `status ${c.status}`, c.status), element("span", "name", cut(c.name, list.clientWidth - (c.kind === "functions" ? 140 : 170))),
      element("span", "kind", c.kind === "functions" ? "" : c.kind.split(" ")[0]), element("span", "growth", signed(c.growth)));
    entry.style.top = `${(first + i) * ENTRY_HEIGHT}px`;
    entry.title = c.name;
    entry.role = "option";
    entry.ariaSelected = String(c === selected);
    entry.onclick = () => select(c);
    return entry;
  }));
}

/** @param {Change|undefined} change @param {string} [run] */
function select(change, run) {
  if (change) view.set({change: String(change.id)}, run);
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
  chart.hidden = !changes.some(c => c.growth !== 0); // by all, so that a search moves nothing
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
  // A source line is stored where it starts. A changed row shows it wherever that was.
  for (const side of [1, 5]) {
    let source = "";
    for (const row of rows.filter(row => row[side])) {
      source = row[side + 3] || source;
      if (!isEqual(row)) row[side + 3] = source;
    }
  }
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

/** Draws more rows as the end of those that are there comes near. */
const nearing = new IntersectionObserver(entries => {
  for (const {isIntersecting, target} of entries) if (isIntersecting && target instanceof HTMLElement) target.click();
}, {root: byId("detail"), rootMargin: "2000px"});

/** Draws rows from start on, with long runs of equal ones folded away.
 * @param {Row[]} rows @param {number} start @returns {HTMLElement[]} */
function drawFolded(rows, start) {
  const out = [];
  for (let i = start; i < rows.length;) {
    if (out.length >= ROWS_AT_ONCE) {
      const more = fold(`${number(rows.length - i)} more lines`, () => drawFolded(rows, i));
      nearing.observe(more);
      return [...out, more];
    }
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
  if (!unfold) return row;
  row.onclick = () => {
    if (row.contains(document.activeElement)) byId("detail").focus({preventScroll: true});
    nearing.unobserve(row);
    row.replaceWith(...unfold());
  };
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

showFolded("skipped", "Skipped", summary.skipped);
showFolded("warnings", "Warnings", summary.warnings);
for (const [id, values] of Object.entries({kind: changes.map(c => c.kind), status: changes.map(c => c.status), facet: changes.flatMap(c => c.facets ?? [])})) {
  byId(id).append(...[...new Set(values)].sort().map(value => new Option(value)));
  view.bind(id);
}
view.bind("search");
byId("files").append(...drawFiles(changes, ""));
byId("files").hidden = !byId("files").firstChild;
byId("list").onscroll = drawList;
new ResizeObserver(drawList).observe(byId("list"));

/** @param {number} by */
const step = by => selected && select(shown[shown.indexOf(selected) + by], "keys");
bindKeys([
  [["/"], "search", () => byId("search").select()],
  [["ArrowDown", "ArrowUp"], "next and previous change, or scroll the listing that has the focus",
    ({key}) => !byId("detail").contains(document.activeElement) && step(key === "ArrowDown" ? 1 : -1)],
  [["j", "k"], "next and previous change", ({key}) => step(key === "j" ? 1 : -1)],
]);
view.start(draw);
