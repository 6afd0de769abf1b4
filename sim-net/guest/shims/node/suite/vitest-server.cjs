// vitest's main process, outside the simulation: its compilers are native and have threads.
//
// It goes through a whole run with a pool of ours, which runs nothing and keeps what a worker would
// be told for each file. It then stays, and serves those orders and modules to every simulated worker.
'use strict';

const { EventEmitter } = require('node:events');
const { realpathSync } = require('node:fs');
const { Socket } = require('node:net');
const { dirname, join, relative } = require('node:path');
const { createInterface } = require('node:readline');
const { pathToFileURL } = require('node:url');
const { deserialize, serialize } = require('node:v8');

/** @typedef {import('../internals.cjs').Internal} Internal */

const ANSWERS = { start: 'started', run: 'testfileFinished', stop: 'stopped' };

const channel = new Socket({ fd: Number(process.env.SIM_GUEST_FD) });
delete process.env.SIM_GUEST_FD;
const [script, ...words] = process.argv.slice(2);
const installed = dirname(realpathSync(script));
const givenVariables = { ...process.env };
/** @type {Map<string, {project: Internal, start: Internal, run: Internal}>} By the name of the part. */
const orders = new Map();

/** @param {object} message */
function send(message) {
  channel.write(`${JSON.stringify(message)}\n`);
}

/** @param {Internal} options */
function createPoolWorker({ project, env, execArgv }) {
  const changed = Object.entries(env).filter(([name, value]) => value !== undefined && value !== givenVariables[name]);
  const variables = Object.fromEntries(changed.map(([name, value]) => [name, String(value)]));
  /** @type {Internal} */
  let start;
  const worker = Object.assign(new EventEmitter(), {
    name: 'forks',
    async start() {},
    async stop() {},
    deserialize: (/** @type {unknown} */ message) => message,
    send(/** @type {Internal} */ message) {
      if (message.type === 'start') start = message;
      for (const file of message.type === 'run' ? message.context.files : []) {
        const name = (project.name ? `[${project.name}] ` : '') + relative('.', file.filepath);
        orders.set(name, { project, start, run: { ...message, context: { ...message.context, workerId: 1, files: [file] } } });
        send({ op: 'test', event: 'part', name, file: JSON.stringify([installed, name]), options: execArgv, variables });
      }
      const type = ANSWERS[/** @type {keyof ANSWERS} */ (message.type)];
      if (type !== undefined) setImmediate(() => worker.emit('message', { __vitest_worker_response__: true, type }));
    },
  });
  return worker;
}

/** @param {Internal} library */
async function listFiles(library) {
  const { filter, options } = library.parseCLI(['vitest', ...words]);
  // What vitest's own command does before it calls `createVitest`.
  Object.assign(process.env, { TEST: 'true', VITEST: 'true', NODE_ENV: process.env.NODE_ENV ?? 'test' });
  const { exclude: cliExclude, ...given } = options;
  const quiet = { run: true, watch: false, ui: false, api: false, cache: false, reporters: [{}], reporter: undefined };
  const vitest = await library.createVitest('test', { ...given, cliExclude, ...quiet, coverage: { enabled: false } });
  for (const { config } of vitest.projects) {
    if (config.browser?.enabled) throw new Error("vitest's browser mode cannot be simulated; leave it out with --project");
    Object.assign(config, { pool: 'simulated', poolRunner: { name: 'simulated', createPoolWorker }, isolate: true });
    config.typecheck.enabled = false;
    // The default is the time, which differs between invocations.
    config.sequence.seed = vitest.config.sequence.seed = options.sequence?.seed ?? 1;
  }
  await vitest.start(filter);
  return vitest;
}

/**
 * @param {Internal} library
 * @param {{part: string, method: string, values: unknown[]}} question
 */
async function answer(library, { part, method, values }) {
  const { project, start, run } = orders.get(part) ?? {};
  try {
    return { r: method === 'orders' ? [start, run] : await library.createMethodsRPC(project, {})[method](...values) };
  } catch (error) {
    const { name, message, stack, code } = /** @type {NodeJS.ErrnoException} */ (error);
    return { e: { name, message, stack, code } };
  }
}

async function main() {
  const { version } = require(join(installed, 'package.json'));
  if (parseInt(version, 10) < 4) throw new Error(`vitest ${version} cannot be simulated; version 4 or later can`);
  const library = await import(pathToFileURL(join(installed, 'dist/node.js')).href);
  const vitest = await listFiles(library);
  send({ op: 'test', event: 'finished' });
  for await (const line of createInterface({ input: channel })) {
    const { data } = JSON.parse(line);
    if (data === '') break;
    send({ op: 'ask', data: serialize(await answer(library, deserialize(Buffer.from(data, 'base64')))).toString('base64') });
  }
  await vitest.close();
}

main().then(
  () => process.exit(0),
  (error) => {
    console.error(String(error));
    process.exit(1);
  },
);
