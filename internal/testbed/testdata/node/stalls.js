// @ts-check
// A worker that reads the clock without a break. On SIGUSR1 it prints "stalled", and the
// microseconds of each second since the last signal in which it did not run.
'use strict';
const fs = require('fs');
const { Worker, isMainThread, workerData } = require('worker_threads');

/** @param {Int32Array} wanted */
function measure(wanted) {
  const start = performance.now();
  let last = start;
  let stalled = 0;
  do {
    const now = performance.now();
    if (now - last > 0.001) stalled += now - last;
    last = now;
  } while (Atomics.exchange(wanted, 0, 0) === 0);
  return Math.round((1e6 * stalled) / (last - start));
}

if (isMainThread) {
  const wanted = new Int32Array(new SharedArrayBuffer(4));
  process.on('SIGUSR1', () => Atomics.store(wanted, 0, 1));
  new Worker(__filename, { workerData: wanted }).on('online', () => console.log('ready'));
} else {
  for (;;) fs.writeSync(1, `stalled ${measure(workerData)}\n`);
}
