// @ts-check
// A main thread that never returns to its event loop. It prints "ready" once it is warm.
//
// usage: node busy.js split|churn
//
//   split  spends 70, 20 and 10% of its time under seventy, twenty and ten
//   churn  keeps the collector and the compilers at work: short-lived closures, fresh scripts, and changing types
'use strict';
const fs = require('fs');
const vm = require('vm');

/** @param {number} n */
function mix(n) {
  return (Math.imul(n, 31) + 7) | 0;
}

/** @param {number} rounds @param {number} n */
function work(rounds, n) {
  for (let i = 0; i < rounds; i++) n = mix(n);
  return n;
}

/** @param {number} n */
function seventy(n) {
  return work(70000, n) + 1;
}

/** @param {number} n */
function twenty(n) {
  return work(20000, n) + 1;
}

/** @param {number} n */
function ten(n) {
  return work(10000, n) + 1;
}

/** @param {number} n */
function split(n) {
  return ten(twenty(seventy(n)));
}

/** @type {object[]} */
const kept = [];

/** @param {any} x */
function leaf(x) {
  kept[Math.floor(Math.random() * 20000)] = { x, text: `${x}`.replace(/\d$/, 'n') };
  return x + x;
}

/** @param {number} n @param {any} x */
function branch(n, x) {
  return [x, n, x].map(function each(item) {
    return leaf(item);
  }).length;
}

/** @param {number} n */
function churn(n) {
  const fresh = vm.runInThisContext(`(function fresh(branch, x) { let sum = ${n};\nfor (let i = 0; i < 2000; i++) sum += branch(i, x); return sum; })`, { filename: 'fresh.js' });
  fresh(branch, [1, 1.5, 'a'][n % 3]);
  return n + 1;
}

/** @param {(n: number) => number} step */
function forever(step) {
  for (let n = 0, round = 0; ; round++) {
    n = step(n);
    if (round === 50) fs.writeSync(1, 'ready\n');
  }
}

forever(process.argv[2] === 'split' ? split : churn);
