// @ts-check
// The tables, the threads, and what ties the page together.

const MOST_ROWS = 100;

/** @typedef {[title: string, value: (label: number) => number, text: (label: number) => string]} Column */

/** @type {(title: string, sums: Sums) => Column[]} */
function columnsOf(title, sums) {
  /** @type {Column} */
  const share = [title, (i) => sums.after[i], (i) => percent(sums.after[i], tree.after[0])];
  return !data.base ? [share] : [[`Δ ${title}`, (i) => Math.abs(change(sums.after[i], sums.before[i]).seconds), (i) => changeText(sums.after[i], sums.before[i])], share];
}

/** Draws the functions that have samples, by the column that the view has under the table's id. @type {(id: string, columns: Column[], sums: Sums, among?: Uint8Array) => void} */
function drawTable(id, columns, sums, among) {
  const table = byId(id), focused = [...table.querySelectorAll("button")].indexOf(document.activeElement);
  const sorted = columns.find(([title]) => title === view.get(id)) ?? columns[0], byName = view.get(id) === "name";
  const rows = [];
  for (let i = 0; i < data.functions.length; i++) if (sums.after[i] + sums.before[i] > 0 && (!among || among[i])) rows.push(i);
  rows.sort(byName ? (a, b) => (lowerNames[a] < lowerNames[b] ? -1 : 1) : (a, b) => sorted[1](b) - sorted[1](a));
  /** @type {(tag: string, text: string, changes: Record<string, string>) => HTMLElement} */
  const cell = (tag, text, changes) => element(tag, "", Object.assign(element("button", "", text), { onclick: () => view.set(changes) }));
  const heads = [...columns.map(([title]) => cell("th", title, { [id]: title })), cell("th", `${id}: ${number(rows.length)}`, { [id]: "name" })];
  heads[byName ? columns.length : columns.indexOf(sorted)].ariaSort = byName ? "ascending" : "descending";
  const room = table.parentNode.clientWidth - 85 * columns.length - 10;
  table.replaceChildren(element("tr", "", ...heads), ...rows.slice(0, MOST_ROWS).map((i) => element("tr", "",
    ...columns.map((column) => element("td", "", column[2](i))), Object.assign(cell("td", cut(labels[i].name, room), { function: String(i) }), { title: labels[i].name }))));
  const buttons = table.querySelectorAll("button");
  buttons[Math.min(focused, buttons.length - 1)]?.focus();
}

/** @type {{self: Sums, total: Sums}} */
let sums;
const sumWhenChanged = whenChanged(() => (sums = sumFunctions()));

function drawTables() {
  sumWhenChanged(view.get("threads"));
  drawTable("functions", [...columnsOf("self", sums.self), ...columnsOf("total", sums.total)], sums.total, view.get("search") ? matches : undefined);
  const one = view.get("function") ? data.functions[Number(view.get("function"))] : undefined;
  const { callers, callees } = sumNeighbours(one ? Uint8Array.from(labels, (label) => Number(label === one)) : matches);
  const name = one?.name ?? view.get("search");
  byId("chosen").textContent = name ? `${name}: ${percent(callees.after[labels.length - 1], tree.after[0])} in all` : "Pick a function, or search, to see its callers and callees.";
  drawTable("callers", columnsOf("total", callers), callers);
  drawTable("callees", columnsOf("total", callees), callees);
}

/** Opens the tables at the box that has the focus or the zoom, or else at the search; or closes them. */
function switchTab() {
  const box = boxOf.get(document.activeElement ?? document) ?? (view.get("search") ? 0 : zoomed);
  const isFunction = tree.label[box] < data.functions.length;
  view.set(view.get("tab") ? { tab: "", function: "" } : { tab: "table", function: isFunction ? String(tree.label[box]) : "" });
}

/** The checkbox of each pool and thread, with the threads that it stands for. @type {[HTMLInputElement, number[]][]} */
const threadBoxes = [];

function listThreads() {
  const counts = data.threads.map(() => 0);
  for (let i = 0; i < data.samples.length; i += 3) counts[data.samples[i]] += data.samples[i + 2];
  /** @type {(threads: number[]) => number} */
  const sum = (threads) => threads.reduce((all, i) => all + counts[i], 0);
  /** @type {(className: string, name: string, threads: number[]) => void} */
  const add = (className, name, threads) => {
    const box = Object.assign(document.createElement("input"), { type: "checkbox" });
    box.oninput = () => {
      const picked = pickedThreads();
      for (const i of threads) picked[box.checked ? "add" : "delete"](i);
      view.set({ threads: [...picked].join("."), zoom: "" });
    };
    threadBoxes.push([box, threads]);
    byId("pools").append(element("label", className, box, ` ${name}: ${number(sum(threads))}`));
  };
  const pools = Map.groupBy([...counts.keys()].sort((a, b) => counts[b] - counts[a]), (i) => data.threads[i].pool);
  for (const [pool, threads] of [...pools].sort((a, b) => sum(b[1]) - sum(a[1]))) {
    if (threads.length > 1) add("", `${pool}, ${threads.length} threads`, threads);
    for (const i of threads) add(threads.length > 1 ? "member" : "", data.threads[i].name, [i]);
  }
}

let trouble = "";
const build = whenChanged(() => {
  tree = new Tree();
  const picked = pickedThreads();
  byId("threads").firstChild.textContent = picked.size ? `${picked.size} of ${data.threads.length} threads` : "all threads";
  for (const [box, threads] of threadBoxes) {
    box.checked = threads.every((i) => picked.has(i));
    box.indeterminate = !box.checked && threads.some((i) => picked.has(i));
  }
});
const find = whenChanged(() => {
  try {
    [trouble, matches] = ["", findLabels(view.get("search"))];
  } catch (error) {
    [trouble, matches] = [`not a regular expression: ${/** @type {Error} */ (error).message}`, findLabels("")];
  }
  matchedBoxes = tree.outermost(matches);
});
const recolour = whenChanged(rankGroups), redraw = whenChanged(drawBoxes);

function draw() {
  build(...["threads", "inverted", "by-thread", "fold", "side"].map(view.get));
  find(tree, view.get("search"));
  zoomed = tree.width[Number(view.get("zoom"))] > 0 ? Number(view.get("zoom")) : 0;
  showMatched(trouble);
  const isTable = view.get("tab") !== "";
  byId("picture").hidden = byId("ruler").hidden = byId("legend").hidden = isTable;
  byId("tables").hidden = !isTable;
  byId("switch").textContent = isTable ? "Flame graph" : "Callers and callees";
  if (isTable) return drawTables();
  recolour(tree, view.get("colour"));
  redraw(tree, zoomed, view.get("colour"), innerWidth, innerHeight);
  paintMatches();
}

showFolded("warnings", "Warnings", data.warnings);
listThreads();
byId(data.base ? "colours" : "sides").hidden = true;
for (const id of ["by-thread", "inverted", "fold"]) view.bind(id, { zoom: "" });
view.bind("search", { function: "" });
view.bind("colour");
view.bind("side");
byId("reset").onclick = () => zoom(0);
byId("next").onclick = () => stepMatch(1);
byId("previous").onclick = () => stepMatch(-1);
byId("switch").onclick = switchTab;
byId("graph").onclick = (/** @type {MouseEvent} */ event) => zoom(boxAt(event));
for (const type of ["mousemove", "mouseover", "focusin"]) {
  byId("graph").addEventListener(type, (/** @type {MouseEvent} */ event) => {
    const box = boxAt(event);
    byId("detail").textContent = box === undefined ? HINT : describe(box);
  });
}
byId("picture").onscroll = () => (paintThin(), paintMatches());
byId("detail").textContent = HINT;
addEventListener("resize", draw);
bindKeys([
  [["/"], "search", () => byId("search").select()],
  [["Enter"], "zoom in, or go to a match", ({ target, shiftKey }) => (target === byId("search") ? stepMatch(shiftKey ? -1 : 1) : !!target && boxOf.has(target) && zoom(boxOf.get(target)))],
  [["n", "N"], "next and previous match", ({ key }) => stepMatch(key === "n" ? 1 : -1)],
  [["Escape"], "zoom out", ({ target }) => target !== byId("search") && zoom(0)],
  [["c"], "callers and callees", switchTab],
]);
view.start(draw);
