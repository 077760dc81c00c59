// @ts-check
// The picture: an element for each box that has room for a name, and canvases for the rest.

const ROW = 20;
const NAMED = 24; // pixels
const MATCH = "#ffe600";
/** Hues in the order of use, each far from those before it. Yellow is the search's. */
const HUES = [50, 235, 150, 335, 195, 290, 20, 125];
const HINT = "Click a box to zoom in. Names in italics are inlined.";

/** @type {Tree} */
let tree;
let zoomed = 0;
/** @type {Uint8Array} */
let matches;
/** @type {number[]} */
let matchedBoxes = [];
/** @type {{box: number, fill: string, div?: HTMLElement}[]} */
let drawn = [];
/** @type {WeakMap<EventTarget, number>} */
const boxOf = new WeakMap();

/** @type {(count: number, of?: number) => string} */
const percent = (count, of = tree.width[0]) => `${((100 * count) / (of || 1)).toFixed(1)}%`;

/** @type {(after: number, before: number) => string} */
function changeText(after, before) {
  const { seconds, isNoise } = change(after, before);
  return `${isNoise ? "~" : ""}${seconds > 0 ? "+" : ""}${seconds.toFixed(2)} s`;
}

/** Returns what a box's colour stands for, or "" for grey. @type {(box: number) => string} */
function groupOf(box) {
  const label = labels[tree.label[box]];
  if (view.get("colour") === "thread") return data.threads[tree.thread[box]]?.name ?? "";
  return ((view.get("colour") && label.module) || label.runtime || "").replace(/.*\//, "");
}

/** Colours go by a group's size in the whole tree, so that zooming keeps them. @type {Map<string, number>} */
let ranks = new Map();

function rankGroups() {
  /** @type {Map<string, number>} */
  const sizes = new Map();
  for (let box = 1; box < tree.label.length; box++) {
    if (tree.width[box] * 2000 >= tree.width[0]) sizes.set(groupOf(box), (sizes.get(groupOf(box)) ?? 0) + tree.width[box]);
  }
  sizes.delete("");
  ranks = new Map([...sizes].sort((a, b) => b[1] - a[1]).map(([group], rank) => [group, rank]));
}

/** @type {(group: string, shade: number) => string} */
function groupColour(group, shade) {
  if (group && !ranks.has(group)) ranks.set(group, ranks.size);
  const rank = ranks.get(group) ?? 0, isPale = Math.floor(rank / HUES.length) % 2;
  return `oklch(${(isPale ? 88 : 76) + shade}% ${!group ? 0 : isPale ? 0.06 : 0.11} ${HUES[rank % HUES.length]})`;
}

/** @type {(strength: number) => string} from -1, all gone, to 1, all new */
const changeColour = (strength) => `oklch(${88 - 14 * Math.abs(strength)}% ${0.15 * Math.abs(strength)} ${strength > 0 ? 25 : 245})`;

/** @type {(box: number) => string} */
function fillOf(box) {
  if (!data.base) return groupColour(groupOf(box), tree.label[box] % 6);
  const { seconds, isNoise } = change(tree.after[box], tree.before[box]);
  const larger = Math.max(tree.after[box] * data.periods[0], tree.before[box] * data.periods[1]);
  return changeColour(isNoise ? 0 : Math.sign(seconds) * (0.35 + (0.65 * Math.abs(seconds)) / larger));
}

/** @type {(box: number) => string} */
function describe(box) {
  const label = labels[tree.label[box]], self = view.get("inverted") ? "" : `, ${percent(tree.own[box])} in itself`;
  const facts = [`${number(tree.width[box])} samples, ${percent(tree.width[box])}${self}`, data.base && changeText(tree.after[box], tree.before[box]),
    label.inlined && "inlined", label.runtime, label.module, label.file];
  return `${cut(label.name, byId("detail").clientWidth - 32)}\n${facts.filter(Boolean).join("  ·  ")}`;
}

/** A name that does not fit loses its parameters first. @type {(name: string, pixels: number) => string} */
const caption = (name, pixels) => (cut(name, pixels) === name ? name : cut(name.replace(/(?<=[\w>])\([^()]*\)( const)?$/, ""), pixels));

function drawBoxes() {
  const graph = byId("graph"), pixels = graph.clientWidth, hadFocus = graph.contains(document.activeElement);
  const scale = pixels / tree.width[zoomed], divs = document.createDocumentFragment();
  const boxes = [];
  for (let box = zoomed; box >= 0 && tree.width[0] > 0; box = tree.parent[box]) boxes.push(box);
  boxes.reverse();
  // No recursion: a stack can be deeper than the browser's own.
  for (let i = tree.depth[zoomed]; i < boxes.length; i++) {
    for (const child of tree.children(boxes[i])) if (tree.width[child] * scale >= 1) boxes.push(child);
  }
  drawn = boxes.map((box) => {
    const label = labels[tree.label[box]], isAbove = tree.depth[box] < tree.depth[zoomed], fill = fillOf(box);
    const width = isAbove ? pixels : tree.width[box] * scale, left = isAbove ? 0 : (tree.left[box] - tree.left[zoomed]) * scale;
    if (width < NAMED) return { box, fill };
    const div = element("div", `box${label.inlined ? " inlined" : ""}${isAbove ? " above" : ""}`, caption(label.name, width - 4));
    div.style.cssText = `top:${tree.depth[box] * ROW}px;left:${left}px;width:${width}px;--fill:${fill}`;
    div.tabIndex = 0;
    boxOf.set(divs.appendChild(div), box);
    return { box, fill, div };
  });
  graph.replaceChildren(boxes.length ? divs : "There are no samples.");
  graph.style.height = `${(tree.depth[boxes.at(-1) ?? 0] + 1) * ROW}px`;
  if (hadFocus) drawn[tree.depth[zoomed]]?.div?.focus();
  paintThin();

  const groups = new Set(boxes.map(groupOf));
  const legend = data.base ? [["slower", changeColour(1)], ["within noise", changeColour(0)], ["faster", changeColour(-1)]]
    : [...ranks.keys()].filter((group) => groups.has(group)).slice(0, 16).map((group) => [group, groupColour(group, 2)]);
  byId("legend").replaceChildren(...legend.map(([text, colour]) => {
    const swatch = element("i", "");
    swatch.style.background = colour;
    return element("span", "", swatch, text);
  }));
}

/** Clears a canvas, lays it over what is in view, and returns a function that paints a box on it. @param {string} id */
function painter(id) {
  const canvas = byId(id), { scrollTop, clientHeight, clientWidth } = byId("picture");
  Object.assign(canvas, { width: clientWidth, height: Math.min(clientHeight, byId("graph").offsetHeight - scrollTop) }).style.top = `${scrollTop}px`;
  const context = canvas.getContext("2d"), scale = clientWidth / tree.width[zoomed];
  /** @type {(box: number, fill: string, least: number) => void} */
  return (box, fill, least) => {
    const top = tree.depth[box] * ROW - scrollTop;
    if (top < -ROW || top > clientHeight) return;
    context.fillStyle = fill;
    context.fillRect((tree.left[box] - tree.left[zoomed]) * scale, top, Math.max(tree.width[box] * scale - 1, least), ROW - 1);
  };
}

function paintThin() {
  const paint = painter("thin");
  for (const { box, fill, div } of drawn) if (!div) paint(box, fill, 1);
}

/** How many of a box's samples are within the zoom. @type {(box: number) => number} */
const inZoom = (box) => Math.max(0, Math.min(tree.left[box] + tree.width[box], tree.left[zoomed] + tree.width[zoomed]) - Math.max(tree.left[box], tree.left[zoomed]));

/** Marks matches however thin they are, and on the ruler however deep. */
function paintMatches() {
  for (const { box, div } of drawn) div?.classList.toggle("match", matches[tree.label[box]] === 1);
  const paint = painter("marks"), pixels = byId("picture").clientWidth, scale = pixels / tree.width[zoomed];
  const ruler = Object.assign(byId("ruler"), { width: pixels }).getContext("2d");
  ruler.canvas.style.width = `${pixels}px`;
  ruler.fillStyle = getComputedStyle(document.body).color;
  const painted = new Set(), ruled = new Uint8Array(pixels + 1);
  for (const box of matchedBoxes) {
    const width = inZoom(box) * scale, left = Math.floor(Math.max(tree.left[box] - tree.left[zoomed], 0) * scale);
    if (width === 0) continue;
    if (width > 2 || !ruled[left]) ruler.fillRect(left, 0, Math.max(width, 2), 6), (ruled[left] = 1);
    const place = tree.depth[box] * pixels + (left & ~1);
    if (width < NAMED && (width > 2 || !painted.has(place))) paint(box, MATCH, 3), painted.add(place);
  }
}

/** @param {MouseEvent | FocusEvent} event @returns {number | undefined} */
function boxAt(event) {
  if (event.target && boxOf.has(event.target) || !("offsetX" in event)) return boxOf.get(event.target ?? document);
  const at = tree.left[zoomed] + (event.offsetX / byId("graph").clientWidth) * tree.width[zoomed], row = Math.floor(event.offsetY / ROW);
  return drawn.find(({ box }) => tree.depth[box] === row && at >= tree.left[box] && at < tree.left[box] + tree.width[box])?.box;
}

/** @param {number | undefined} box */
function zoom(box) {
  if (box !== undefined) view.set({ zoom: box ? String(box) : "" });
}

/** Zooms to the next match, from the largest down. @param {number} step */
function stepMatch(step) {
  const order = matchedBoxes.toSorted((a, b) => tree.width[b] - tree.width[a]), at = order.indexOf(zoomed);
  zoom(order.at(at < 0 ? Math.min(step, 0) : (at + step) % order.length));
  byId("picture").scrollTop = (tree.depth[zoomed] - 8) * ROW;
}

/** @param {string} trouble */
function showMatched(trouble) {
  let all = 0, near = 0;
  for (const box of matchedBoxes) all += tree.width[box], near += inZoom(box);
  const text = all ? `${percent(all)} of samples${zoomed ? `, ${percent(near, tree.width[zoomed])} of the zoom` : ""}` : "no match";
  byId("matched").textContent = trouble || (view.get("search") && text);
  byId("search").ariaInvalid = String(trouble !== "");
}
