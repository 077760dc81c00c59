// @ts-check
// Workers that block with known stacks, beside an idle main thread.
//
// usage: node --allow-natives-syntax target.js [JOB,... [DEPTH]]
//
// There is a worker for each JOB, or else for each of `jobs`. The job "descend" goes DEPTH calls deep.
// Once all have arrived it prints "stacks", with what V8 says of each as JSON, and then "ready".
'use strict';
const { Worker, isMainThread, parentPort, workerData } = require('worker_threads');
const vm = require('vm');

/** @typedef {{Function: string, File: string, Line: number}} Call */

/** Makes one of V8's test intrinsics callable. @param {string} name @returns {(f: Function) => void} */
const intrinsic = (name) => /** @type {any} */ (new Function('f', `%${name}(f)`));

/** Reports the caller's stack, without builtins and WebAssembly, which have no script. @returns {Int32Array} */
function arrive() {
  Error.stackTraceLimit = Infinity;
  Error.prepareStackTrace = (_, sites) => sites;
  const sites = /** @type {NodeJS.CallSite[]} */ (/** @type {unknown} */ (new Error().stack));
  /** @type {Call[]} */
  const calls = sites.slice(1)
    .filter((s) => s.getLineNumber() && !s.getFileName()?.startsWith('wasm:') && !s.isAsync())
    .map((s) => ({ Function: s.getFunctionName() || '<anonymous>', File: s.getFileName() || '<anonymous>', Line: s.getLineNumber() ?? 0 }));
  parentPort?.postMessage({ job: workerData.job, calls });
  return new Int32Array(new SharedArrayBuffer(4));
}

let rehearsing = false;

/** @returns {number} */
function park() {
  if (!rehearsing) Atomics.wait(arrive(), 0, 0);
  return 1;
}

/** @param {number} depth @returns {number} */
function descend(depth) {
  return depth > 1 ? descend(depth - 1) + 1 : park();
}

/** @param {number} n */
function inner(n) {
  const doubled = n * 2;
  return park() + doubled;
}

/** @param {number} n */
function middle(n) {
  if (n < 0) return 0;
  return inner(n + 1) + 1;
}

/** @param {number} n */
function outer(n) {
  const large = n + 100000; // which takes a wide bytecode
  const result = middle(large);
  return result + 1;
}

/** Parks under outer, once an intrinsic has compiled that. @param {string} compile */
function compiled(compile) {
  intrinsic('NeverOptimizeFunction')(park);
  if (compile !== 'CompileBaseline') [inner, middle, outer].forEach(intrinsic('PrepareFunctionForOptimization'));
  rehearsing = true;
  for (let i = 0; i < 3; i++) outer(i);
  intrinsic(compile)(outer);
  outer(3);
  rehearsing = false;
  outer(4);
}

class Shape {
  constructor() {
    this.made = this.area;
  }
  get area() {
    return Shape.größe();
  }
  static größe() {
    return [...Shape.sides()].length;
  }
  static *sides() {
    yield holder.関数();
  }
}
const holder = { 関数: () => (() => park())() };

const jobs = {
  descend: () => descend(workerData.depth),
  baseline: () => compiled('CompileBaseline'),
  turbofan: () => compiled('OptimizeFunctionOnNextCall'),
  maglev: () => compiled('OptimizeMaglevOnNextCall'),
  names: () => new Shape(),
  // JavaScript, a builtin, JavaScript, C++, and JavaScript.
  sandwich: () => [2, 1].sort(() => vm.runInNewContext('\n\npark()', { park }, { filename: 'sandwich.js', lineOffset: 10 })),
  // A source in two bytes for each character, with every kind of line end, and so many captured variables that they are hashed.
  sources() {
    const names = Array.from({ length: 80 }, (_, i) => `v${i}`);
    const source = `/* π */\r\n\r\u2028\n(function crowded(then) {\r\n let ${names}; const all = () => [${names}];\n var o = {};\n o.inferred = function () {\n eval('\\nthen()');\n };\n o.inferred(); })`;
    vm.runInThisContext(source, { filename: 'sources.js' })(park);
  },
  async resumed() {
    await null;
    park();
  },
  // A module whose one function calls its one import.
  wasm() {
    const bytes = Buffer.from('0061736d01000000010401600000020701016d0166000003020100070501016700010a0601040010000b', 'hex');
    /** @type {any} */ (new WebAssembly.Instance(new WebAssembly.Module(bytes), { m: { f: park } }).exports).g();
  },
};

function main() {
  const [named, depth = 5] = process.argv.slice(2);
  const hasMaglev = Boolean(/** @type {any} */ (process.config.variables).v8_enable_maglev);
  const chosen = named ? named.split(',') : Object.keys(jobs).filter((job) => job !== 'maglev' || hasMaglev);
  /** @type {Record<string, Call[]>} */
  const stacks = {};
  let arrived = 0;
  for (const job of chosen) {
    new Worker(__filename, { workerData: { job, depth: Number(depth) } }).on('message', (m) => {
      stacks[m.job] = m.calls;
      if (++arrived === chosen.length) console.log(`stacks ${JSON.stringify(stacks)}\nready`);
    });
  }
  process.stdin.on('end', () => process.kill(process.pid, 'SIGKILL')).resume();
}

if (isMainThread) main();
else jobs[/** @type {keyof jobs} */ (workerData.job)]();
