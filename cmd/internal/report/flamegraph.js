// @ts-check
"use strict";

/**
 * @typedef {{name: string, runtime?: string, module?: string, file?: string, inlined?: boolean}} Label
 * @typedef {{functions: Label[], threads: string[], calls: number[], samples: number[], warnings: string[]}} Data
 * @typedef {object} Box
 * @property {Label} label
 * @property {Box | null} parent
 * @property {Map<Label, Box>} children
 * @property {number} total
 * @property {number} thread the one that all its samples are from, or MIXED
 */

const ROW = 20;
const CHARACTER = 7.5;
const MIXED = -1;
const HINT = "Click a box to zoom in, and press Escape to zoom out. Names in italics are inlined.";
/** @type {Record<string, number>} */
const RUNTIME_HUES = { native: 24, jvm: 125, dotnet: 250, kernel: 195 };

/** @type {(id: string) => any} */
const element = (id) => document.getElementById(id);
/** @type {Data} */
const data = JSON.parse(element("data").textContent);
/** @type {Label[]} */
const threadLabels = data.threads.map((name) => ({ name }));
/** @type {WeakMap<EventTarget, Box>} */
const boxes = new WeakMap();

let root = buildTree();
let zoomed = root;
/** @type {Set<Label>} */
let matches = new Set();

/** @type {(label: Label, parent: Box | null, thread: number) => Box} */
function newBox(label, parent, thread) {
  return { label, parent, children: new Map(), total: 0, thread };
}

/** Merges the chosen threads' samples into a tree. @returns {Box} */
function buildTree() {
  const only = element("thread").value;
  const byThread = element("by-thread").checked;
  const inverted = element("inverted").checked;
  const top = newBox({ name: "all" }, null, MIXED);
  for (let i = 0; i < data.samples.length; i += 3) {
    const [thread, innermost, count] = data.samples.slice(i, i + 3);
    if (only !== "" && thread !== Number(only)) continue;
    const path = [];
    for (let call = innermost; call >= 0; call = data.calls[2 * call]) path.push(data.functions[data.calls[2 * call + 1]]);
    if (!inverted) path.reverse();
    if (byThread) path.unshift(threadLabels[thread]);
    let box = top;
    top.total += count;
    for (const label of path) {
      const child = box.children.get(label) ?? newBox(label, box, thread);
      box.children.set(label, child);
      child.total += count;
      if (child.thread !== thread) child.thread = MIXED;
      box = child;
    }
  }
  return top;
}

/** @type {(text: string) => number} */
function hash(text) {
  let sum = 0;
  for (let i = 0; i < text.length; i++) sum = Math.imul(sum ^ text.charCodeAt(i), 16777619) >>> 0;
  return sum;
}

/** @type {(path: string) => string} */
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** Returns what a box's colour stands for, or "" for grey. @param {Box} box @returns {string} */
function groupOf({ label, thread }) {
  switch (element("colour").value) {
    case "thread": return data.threads[thread] ?? "";
    case "module": return baseName(label.module ?? label.runtime ?? "");
    default: return label.runtime ?? "";
  }
}

/** @type {Map<string, number>} */
const hues = new Map(Object.entries(RUNTIME_HUES));

/** @type {(target: HTMLElement, group: string, name: string) => void} */
function paint(target, group, name) {
  // Steps of the golden angle keep neighbours apart. Magenta is left to the search.
  if (!hues.has(group)) hues.set(group, (hues.size * 137.5) % 270);
  target.style.setProperty("--hue", String(hues.get(group)));
  target.style.setProperty("--saturation", group ? "72%" : "0%");
  target.style.setProperty("--lightness", `${68 + (hash(name) % 11)}%`);
}

/** @type {(count: number) => string} */
const percent = (count) => `${(100 * count / root.total).toFixed(1)}%`;

/** @param {Box} box @returns {string} */
function describe({ label, total, children }) {
  let own = total;
  for (const child of children.values()) own -= child.total;
  const self = element("inverted").checked ? "" : `, ${percent(own)} in itself`;
  const facts = [`${total} samples, ${percent(total)}${self}`, label.inlined && "inlined", label.runtime, label.module, label.file];
  return `${label.name}\n${facts.filter(Boolean).join("  ·  ")}`;
}

/** Drops the package from a managed name that does not fit. @type {(label: Label, pixels: number) => string} */
function caption({ name, runtime }, pixels) {
  const fits = name.length * CHARACTER < pixels;
  return fits || (runtime !== "jvm" && runtime !== "dotnet") ? name : name.replace(/^[\w.]+\.(?=[^.]+\.+[^.]+$)/, "");
}

function draw() {
  const graph = element("graph");
  const width = graph.clientWidth;
  const drawn = document.createDocumentFragment();
  /** @type {Set<string>} */
  const groups = new Set();
  let rows = 0;
  /** @type {(box: Box, row: number, left: number, share: number) => HTMLElement} */
  const place = (box, row, left, share) => {
    const div = drawn.appendChild(document.createElement("div"));
    div.className = `box${box.label.inlined ? " inlined" : ""}${matches.has(box.label) ? " match" : ""}`;
    div.style.cssText = `top:${row * ROW}px;left:${100 * left}%;width:${100 * share}%`;
    if (share * width > 24) {
      div.textContent = caption(box.label, share * width);
      div.tabIndex = 0;
    }
    const group = groupOf(box);
    paint(div, group, box.label.name);
    groups.add(group);
    boxes.set(div, box);
    rows = Math.max(rows, row + 1);
    return div;
  };

  const above = [];
  for (let box = zoomed.parent; box; box = box.parent) above.push(box);
  above.reverse().forEach((box, row) => place(box, row, 0, 1).classList.add("above"));
  // No recursion: a stack can be deeper than the browser's own.
  const queue = root.total ? [{ box: zoomed, row: above.length, left: 0 }] : [];
  for (let { box, row, left } of queue) {
    place(box, row, left, box.total / zoomed.total);
    for (const child of [...box.children.values()].sort((a, b) => b.total - a.total || (a.label.name < b.label.name ? -1 : 1))) {
      if (child.total / zoomed.total * width < 1) break;
      queue.push({ box: child, row: row + 1, left });
      left += child.total / zoomed.total;
    }
  }
  graph.replaceChildren(root.total ? drawn : "There are no samples.");
  graph.style.height = `${rows * ROW}px`;
  element("reset").disabled = zoomed === root;
  drawLegend([...groups].filter(Boolean));
}

/** @param {string[]} groups */
function drawLegend(groups) {
  element("legend").replaceChildren(...groups.slice(0, 16).map((group) => {
    const entry = document.createElement("span");
    paint(entry.appendChild(document.createElement("i")), group, "");
    entry.append(group);
    return entry;
  }));
}

/** @param {string} query @returns {(name: string) => boolean} */
function matcher(query) {
  if (query.length > 2 && query.startsWith("/") && query.endsWith("/")) {
    const pattern = new RegExp(query.slice(1, -1));
    return (name) => pattern.test(name);
  }
  const text = query.toLowerCase();
  return (name) => text !== "" && name.toLowerCase().includes(text);
}

function search() {
  const query = element("search").value;
  try {
    const test = matcher(query);
    matches = new Set([...data.functions, ...threadLabels].filter((label) => test(label.name)));
  } catch {
    element("matched").textContent = "not a regular expression";
    return draw();
  }
  // A sample counts once, however many of its frames match.
  let count = 0;
  const queue = query ? [root] : [];
  for (const box of queue) {
    if (matches.has(box.label)) count += box.total;
    else for (const child of box.children.values()) queue.push(child);
  }
  element("matched").textContent = query && (count ? `${percent(count)} of samples` : "no match");
  draw();
}

/** @param {Box | undefined} box */
function zoom(box) {
  zoomed = box ?? zoomed;
  draw();
}

/** @param {Event} event */
function showDetail({ target }) {
  const box = target && boxes.get(target);
  element("detail").textContent = box ? describe(box) : HINT;
}

data.threads.forEach((name, i) => element("thread").add(new Option(name, String(i))));
if (data.warnings.length > 0) {
  element("warnings").hidden = false;
  element("warnings").firstChild.textContent = data.warnings.length === 1 ? "1 warning" : `${data.warnings.length} warnings`;
  element("warnings").lastChild.textContent = data.warnings.join("\n");
}
for (const id of ["thread", "by-thread", "inverted"]) {
  element(id).addEventListener("change", () => {
    zoomed = root = buildTree();
    search();
  });
}
element("colour").addEventListener("change", draw);
element("search").addEventListener("input", search);
element("reset").addEventListener("click", () => zoom(root));
element("graph").addEventListener("click", (/** @type {any} */ event) => zoom(boxes.get(event.target)));
element("graph").addEventListener("mouseover", showDetail);
element("graph").addEventListener("focusin", showDetail);
window.addEventListener("resize", draw);
document.addEventListener("keydown", (event) => {
  if (event.target === element("search")) return;
  if (event.key === "Escape") zoom(root);
  if (event.key === "Enter" && event.target && boxes.has(event.target)) zoom(boxes.get(event.target));
  if (event.key === "/") {
    event.preventDefault();
    element("search").focus();
  }
});
element("detail").textContent = HINT;
search();
