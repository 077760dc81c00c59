// @ts-check
// The profile, and the trees and sums that are made of it. Nothing here draws.

/**
 * @typedef {{name: string, runtime?: string, module?: string, file?: string, inlined?: boolean, plumbing?: boolean}} Label
 * @typedef {object} Data
 * @property {Label[]} functions
 * @property {{name: string, pool: string}[]} threads
 * @property {number[]} calls pairs of a caller's place here, or -1, and a function
 * @property {number[]} samples triples of a thread, the innermost call and a count
 * @property {number[] | null} base the same, of an earlier profile
 * @property {number[]} periods the seconds that a sample stands for, in each
 * @property {string[]} warnings
 */

const MIXED = -1;

/** @type {Data} */
const data = JSON.parse(byId("data").textContent);
/** The functions, then the threads, then the root. @type {Label[]} */
const labels = [...data.functions, ...data.threads, { name: "all" }];
const lowerNames = labels.map((label) => label.name.toLowerCase());

/** Calls visit for each stack of the threads that are picked. @param {(thread: number, call: number, after: number, before: number) => void} visit */
function eachStack(visit) {
  const picked = pickedThreads();
  [data.samples, data.base ?? []].forEach((list, side) => {
    for (let i = 0; i < list.length; i += 3) {
      if (picked.size === 0 || picked.has(list[i])) visit(list[i], list[i + 1], side ? 0 : list[i + 2], side ? list[i + 2] : 0);
    }
  });
}

/** @returns {Set<number>} empty for all */
const pickedThreads = () => new Set(view.get("threads").split(".").filter(Boolean).map(Number).filter((i) => data.threads[i]));

/** A tree of boxes, as arrays. Box 0 is the root, and each box comes after its parent. */
class Tree {
  label = [labels.length - 1];
  parent = [-1];
  depth = [0];
  /** The one that all of a box's samples are from, or MIXED. */
  thread = [MIXED];
  after = [0];
  before = [0];

  constructor() {
    /** @type {Map<number, number>} */
    const known = new Map();
    const [inverted, byThread, fold] = ["inverted", "by-thread", "fold"].map(view.get);
    /** @type {number[]} */
    const path = [];
    eachStack((thread, innermost, after, before) => {
      path.length = 0;
      for (let call = innermost; call >= 0; call = data.calls[2 * call]) {
        const label = data.calls[2 * call + 1];
        if (fold && labels[label].plumbing && labels[path.at(-1) ?? -1]?.plumbing) path.pop(); // a run keeps its outermost
        path.push(label);
      }
      if (!inverted) path.reverse();
      if (byThread) path.unshift(data.functions.length + thread);
      let box = 0;
      for (const label of path) {
        const key = box * labels.length + label;
        let child = known.get(key);
        if (child === undefined) {
          known.set(key, (child = this.label.push(label) - 1));
          this.parent.push(box), this.depth.push(this.depth[box] + 1), this.thread.push(thread), this.after.push(0), this.before.push(0);
        }
        if (this.thread[(box = child)] !== thread) this.thread[box] = MIXED;
      }
      this.after[box] += after;
      this.before[box] += before;
    });
    const size = this.label.length;
    this.width = view.get("side") && data.base ? this.before : this.after;
    this.own = Float64Array.from(this.width);
    /** Each box's first child and next sibling, or 0. */
    this.first = new Int32Array(size), this.next = new Int32Array(size);
    for (let box = size - 1; box > 0; box--) {
      const parent = this.parent[box];
      this.after[parent] += this.after[box];
      this.before[parent] += this.before[box];
      this.next[box] = this.first[parent];
      this.first[parent] = box;
    }
    /** Where each box starts, in samples. */
    this.left = new Float64Array(size);
    for (let box = 0; box < size; box++) {
      let left = this.left[box];
      for (const child of this.children(box)) {
        this.left[child] = left;
        left += this.width[child];
      }
    }
  }

  /** @param {number} box @returns {number[]} the widest first */
  children(box) {
    const children = [];
    for (let child = this.first[box]; child; child = this.next[child]) children.push(child);
    return children.length < 2 ? children : children.sort((a, b) => this.width[b] - this.width[a] || (lowerNames[this.label[a]] < lowerNames[this.label[b]] ? -1 : 1));
  }

  /** Returns the boxes that match and lie in no other that does, so that each sample counts once. @param {Uint8Array} matches */
  outermost(matches) {
    const { label, parent, width } = this, covered = new Uint8Array(label.length), found = [];
    for (let box = 1; box < label.length; box++) {
      if (covered[parent[box]]) covered[box] = 1;
      else if (matches[label[box]] && width[box] > 0) covered[box] = 1, found.push(box);
    }
    return found;
  }
}

/** Says which labels a search finds. It throws on a bad pattern. @type {(query: string) => Uint8Array} */
function findLabels(query) {
  const pattern = /^\/.+\/$/.test(query) ? new RegExp(query.slice(1, -1)) : null, text = query.toLowerCase();
  const found = new Uint8Array(labels.length);
  for (let i = 0; query && i < labels.length - 1; i++) found[i] = Number(pattern ? pattern.test(labels[i].name) : lowerNames[i].includes(text));
  return found;
}

/** Samples by function, after and before. */
class Sums {
  after = new Float64Array(labels.length);
  before = new Float64Array(labels.length);
  last = new Int32Array(labels.length);

  /** Counts a stack once, however often it has the function. @type {(label: number, stack: number, after: number, before: number) => void} */
  add(label, stack, after, before) {
    if (this.last[label] === stack) return;
    this.last[label] = stack;
    this.after[label] += after;
    this.before[label] += before;
  }
}

function sumFunctions() {
  const self = new Sums(), total = new Sums();
  let stack = 0;
  eachStack((_, innermost, after, before) => {
    self.add(data.calls[2 * innermost + 1], ++stack, after, before);
    for (let call = innermost; call >= 0; call = data.calls[2 * call]) total.add(data.calls[2 * call + 1], stack, after, before);
  });
  return { self, total };
}

/** Sums who calls the chosen functions, and whom they call. Their own samples are under the root's label. @param {Uint8Array} chosen */
function sumNeighbours(chosen) {
  const callers = new Sums(), callees = new Sums();
  let stack = 0;
  eachStack((_, innermost, after, before) => {
    stack++;
    for (let call = innermost, inner = -1; call >= 0; call = data.calls[2 * call]) {
      const label = data.calls[2 * call + 1];
      if (chosen[label]) callees.add(labels.length - 1, stack, after, before);
      if (inner >= 0 && chosen[label] && !chosen[inner]) callees.add(inner, stack, after, before);
      if (inner >= 0 && !chosen[label] && chosen[inner]) callers.add(label, stack, after, before);
      inner = label;
    }
  });
  return { callers, callees };
}

/** The change in seconds between two counts, and whether sampling alone could have made it. @type {(after: number, before: number) => {seconds: number, isNoise: boolean}} */
function change(after, before) {
  const [p, q] = data.periods, seconds = after * p - before * q;
  return { seconds, isNoise: Math.abs(seconds) <= 3 * Math.sqrt(after * p * p + before * q * q) };
}
