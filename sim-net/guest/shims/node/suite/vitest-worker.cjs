// vitest's own worker, for one file. This stands in for its parent, and asks vitest-server.cjs for
// modules while the simulation stands still.
'use strict';

const { join } = require('node:path');
const { pathToFileURL } = require('node:url');
const { deserialize, serialize } = require('node:v8');
const host = require('../host.cjs');
const link = require('./link.cjs');
const stack = require('../stack.cjs');
const { follow } = require('./vitest-runner.cjs');

/** @typedef {import('../internals.cjs').Internal} Internal */

/** The calls that the main process answers. All others are reports, which it has no use for. */
const QUESTIONS = ['fetch', 'resolve', 'transform', 'resolveSnapshotPath', 'ensureModuleGraphEntry'];

const [installed, part] = JSON.parse(process.argv.splice(2)[0]);
// vitest replaces it, lest a test should call it.
const exit = process.exit.bind(process);

/**
 * @param {string} method
 * @param {unknown[]} values
 */
function ask(method, values) {
  const { data } = host.call({ op: 'ask', data: serialize({ part, method, values }).toString('base64') });
  return deserialize(Buffer.from(data, 'base64'));
}

/** @param {object} message Some releases expect it serialised and some do not, so it is both. */
function deliver(message) {
  void Promise.resolve().then(() => process.emit('message', Object.assign(serialize(message), message), undefined));
}

/** @param {{i: unknown, m: string, a: unknown[]}} call Its id, method and arguments. */
function serve({ i, m, a }) {
  if (m === 'onUnhandledError') link.failLatest(part, a[0]);
  const own = { r: m === 'onTaskAnnotate' || m === 'onTaskArtifactRecord' ? a[1] : undefined };
  if (i !== undefined) deliver({ t: 's', i, ...(QUESTIONS.includes(m) ? ask(m, a) : own) });
}

/** @param {string} name */
function load(name) {
  return import(pathToFileURL(join(installed, 'dist', name)).href);
}

async function main() {
  const [start, run] = ask('orders', []).r;
  const { config } = start.context;
  Object.assign(config, { bail: 0, maxConcurrency: 1 });
  config.snapshotOptions.updateSnapshot = 'none';
  process.send = (/** @type {Internal} */ sent) => {
    const message = Buffer.isBuffer(sent) ? deserialize(sent) : sent;
    if (message?.t === 'q') serve(message);
    if (!message?.__vitest_worker_response__) return true;
    if (message.error) link.failLatest(part, message.error);
    if (message.type === 'started' && !message.error) deliver(run);
    else if (message.type === 'testfileFinished') deliver({ __vitest_worker_request__: true, type: 'stop' });
    else finish();
    return true;
  };
  link.report('preparing', { tests: [part] });
  await load('workers/forks.js');
  follow((await load('index.js')).TestRunner ?? (await load('runners.js')).VitestTestRunner, part);
  deliver(start);
}

function finish() {
  link.report('finished');
  exit(0);
}

stack.useProgramsSourceMaps();
link.report('note', { text: "vitest's pool is replaced: each file gets a simulated process, and its tests run one at a time" });
if (link.wantsFile(part)) void main();
else finish();
