// @ts-check

/**
 * @typedef {{class: string, step: string, address: string, count: number, retained: number, branches: Branch[]}} Branch
 * @typedef {{name: string, detail?: string, address?: string, numbers: number[]}} Row
 * @typedef {{tree: Branch, owners: Row[], classes: Row[], compared: boolean, warnings: string[]}} Heap
 * @typedef {[title: string, format: (n: number) => string]} Column
 */

const LEVEL = 40;
const MOST_ROWS = 200;

/** @type {Heap} */
const heap = JSON.parse(byId("data").textContent);

/** @type {(bytes: number) => string} */
function amount(bytes) {
  let unit = 0;
  for (; Math.abs(bytes) >= 999.5 && unit < 4; unit++) bytes /= 1000;
  return `${bytes.toFixed(unit > 0 && Math.abs(bytes) < 99.95 ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][unit]}`;
}

/** @type {(parent: Element, tag: string, text?: string) => HTMLElement} */
function add(parent, tag, text = "") {
  return parent.appendChild(element(tag, "", text));
}

/** @type {(b: Branch) => string} */
const nameOf = (b) => (b === heap.tree ? "everything reachable" : b.count > 1 ? `${number(b.count)} × ${b.class}` : b.class);

/** Draws one box. Its place is the indexes that lead to it. @type {(b: Branch, place: number[], left: number, width: number) => HTMLElement} */
function drawBox(b, place, left, width) {
  const isThin = width * byId("tree").clientWidth < 30;
  const box = add(byId("tree"), "button", isThin ? "" : `${cut(nameOf(b), width * byId("tree").clientWidth - 10)}\n${amount(b.retained)}  ${b.step}`);
  const share = ((100 * b.retained) / Math.max(heap.tree.retained, 1)).toFixed(1);
  const description = `${nameOf(b)}: retains ${amount(b.retained)} (${share}%)` + (place.length > 0 ? `, through ${b.step}, at ${b.address}` : "");
  box.ariaLabel = description;
  box.dataset.place = place.join(".");
  box.classList.toggle("thin", isThin);
  Object.assign(box.style, { left: `${100 * left}%`, width: `${100 * width}%`, top: `${LEVEL * place.length}px` });
  box.style.setProperty("--hue", String([...b.class].reduce((hue, c) => (hue * 31 + c.charCodeAt(0)) % 360, 210)));
  box.onclick = () => view.set({ zoom: place.join(".") });
  box.onfocus = box.onmouseenter = () => (byId("detail").textContent = description);
  return box;
}

/** @type {(b: Branch, place: number[], left: number, width: number) => number} the levels that it took */
function drawBranch(b, place, left, width) {
  drawBox(b, place, left, width);
  let levels = place.length + 1;
  b.branches.forEach((child, i) => {
    const childWidth = (width * child.retained) / b.retained;
    if (childWidth > 0.003) levels = Math.max(levels, drawBranch(child, [...place, i], left, childWidth));
    left += childWidth;
  });
  return levels;
}

function drawTree() {
  const hadFocus = byId("tree").contains(document.activeElement);
  byId("tree").replaceChildren();
  /** @type {number[]} */
  const place = [];
  let zoomed = heap.tree;
  for (const i of view.get("zoom").split(".").filter(Boolean).map(Number)) {
    if (!zoomed.branches[i]) break;
    drawBox(zoomed, [...place], 0, 1).classList.add("above");
    zoomed = zoomed.branches[i];
    place.push(i);
  }
  byId("tree").style.height = `${LEVEL * drawBranch(zoomed, place, 0, 1)}px`;
  if (hadFocus) byId("tree").children[place.length].focus();
}

/** @type {(b: Branch, address: string) => number[] | undefined} */
function placeOf(b, address) {
  if (b.address === address) return [];
  for (const [i, child] of b.branches.entries()) {
    const below = placeOf(child, address);
    if (below) return [i, ...below];
  }
}

/** @type {(id: string, title: string, rows: Row[], columns: Column[]) => number} the rows left out */
function drawTable(id, title, rows, columns) {
  if (heap.compared) columns = [...columns, ["growth", amount]];
  const table = byId(id);
  if (table.tHead.rows.length === 0) {
    const heading = add(table.tHead, "tr");
    add(heading, "th", title);
    for (const [name] of columns) add(add(heading, "th"), "button", name).onclick = () => view.set({ [id]: name });
  }
  const sorted = columns.findIndex(([name]) => name === view.get(id));
  columns.forEach((_, i) => (table.tHead.rows[0].cells[i + 1].ariaSort = i === sorted ? "descending" : null));

  const filter = view.get("filter").toLowerCase();
  const kept = rows.filter((row) => `${row.name} ${row.detail ?? ""}`.toLowerCase().includes(filter));
  if (sorted >= 0) kept.sort((a, b) => b.numbers[sorted] - a.numbers[sorted]);
  const focused = [...table.tBodies[0].querySelectorAll("button")].indexOf(document.activeElement);
  table.tBodies[0].replaceChildren();
  for (const row of kept.slice(0, MOST_ROWS)) {
    const line = add(table.tBodies[0], "tr");
    const cell = add(line, "td");
    const place = row.address && placeOf(heap.tree, row.address);
    if (place) add(cell, "button", row.name).onclick = () => view.set({ zoom: place.join(".") });
    else cell.textContent = row.name;
    if (row.detail) add(cell, "small", row.detail);
    columns.forEach(([, format], i) => add(line, "td", format(row.numbers[i])));
  }
  table.tBodies[0].querySelectorAll("button")[focused]?.focus();
  return Math.max(kept.length - MOST_ROWS, 0);
}

byId("warnings").textContent = heap.warnings.join("\n");
byId("warnings").hidden = heap.warnings.length === 0;
view.bind("filter");
addEventListener("resize", drawTree);
bindKeys([
  [["/"], "filter the tables", () => byId("filter").select()],
  [["Enter"], "zoom in", () => false],
  [["Escape"], "zoom out", ({ target }) => target !== byId("filter") && view.set({ zoom: view.get("zoom").split(".").slice(0, -1).join(".") })],
]);

view.start(() => {
  drawTree();
  const hidden =
    drawTable("owners", "owner", heap.owners, [["count", number], ["retained", amount]]) +
    drawTable("classes", "class", heap.classes, [["instances", number], ["size", amount], ["retained", amount], ["garbage", amount]]);
  byId("more").textContent = hidden > 0 ? `${number(hidden)} more rows; sort or filter to see them.` : "";
});
