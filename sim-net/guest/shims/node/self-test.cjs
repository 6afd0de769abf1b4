// Runs as a guest on a Node that was never tried. Two runs must print the same.
'use strict';

const { execFile } = require('node:child_process');
const { randomBytes, randomUUID, webcrypto } = require('node:crypto');
const { once } = require('node:events');
const { mkdtemp, readFile, writeFile } = require('node:fs/promises');
const { createServer } = require('node:http');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { text } = require('node:stream/consumers');
const { setImmediate, setTimeout } = require('node:timers/promises');
const { promisify } = require('node:util');

const HOUR = 3_600_000;
const MORE_THAN_A_BUFFER = 5_000_000;

/**
 * @param {boolean} holds
 * @param {string} what
 */
function expect(holds, what) {
  if (!holds) throw new Error(what);
}

async function useTime() {
  const [wall, monotonic] = [Date.now(), performance.now()];
  await setImmediate();
  await setTimeout(HOUR);
  expect(Math.abs(Date.now() - wall - HOUR) < 10, 'the date is not virtual');
  expect(Math.abs(performance.now() - monotonic - HOUR) < 10, 'the clock is not virtual');
}

async function useNetwork() {
  const server = createServer((request, response) => text(request).then((body) => response.end(body))).listen(8000, 'localhost');
  await once(server, 'listening');
  const body = 'x'.repeat(MORE_THAN_A_BUFFER);
  const response = await fetch('http://localhost:8000', { method: 'POST', body });
  expect((await response.text()) === body, 'a socket does not work');
  console.log(response.headers.get('date'));
  server.close();
}

async function useFiles() {
  const folder = await mkdtemp(join(tmpdir(), 'self-test-'));
  const path = join(folder, 'file');
  await writeFile(path, 'file');
  expect((await readFile(path, 'utf8')) === 'file', 'a file does not work');
  console.log(folder.slice(-6));
}

async function useChild() {
  const { stdout } = await promisify(execFile)(process.execPath, ['-p', '6 * 7']);
  expect(stdout === '42\n', 'a child does not work');
}

async function main() {
  for (const use of [useTime, useNetwork, useFiles, useChild]) await use();
  console.log(process.pid, process.hrtime.bigint(), Math.random(), randomUUID());
  console.log(await promisify(randomBytes)(8), randomBytes(8), webcrypto.getRandomValues(new Uint8Array(8)));
  console.log('self-test passed');
}

main().catch((error) => {
  console.error(String(error));
  process.exit(1);
});
