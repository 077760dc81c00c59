// @ts-check
// An HTTP server on loopback, each of whose routes hangs it in one of the usual ways. It prints "ready" and its port.
'use strict';
const { execFileSync } = require('child_process');
const http = require('http');

/** @param {string} name */
function validateName(name) {
  return /^(a+)+$/.test(name);
}

/** @param {string} input */
function convertImage(input) {
  return execFileSync('sleep', ['3600'], { input });
}

/** @param {{next: any}} list */
function lastOf(list) {
  while (list.next) list = list.next;
  return list;
}

/** @param {http.IncomingMessage} request @param {http.ServerResponse} response */
function handle(request, response) {
  const ring = { next: {} };
  ring.next = ring;
  if (request.url === '/regexp') validateName('a'.repeat(60) + '!');
  if (request.url === '/child') convertImage('');
  if (request.url === '/loop') lastOf(ring);
  response.end('ok');
}

const server = http.createServer(handle).listen(0, '127.0.0.1', () => {
  console.log('ready', /** @type {import('net').AddressInfo} */ (server.address()).port);
});
