// Child processes. The host decides what a command means, and runs it as another node.
'use strict';

const host = require('./host.cjs');
const signals = require('./signals.cjs');
const { Handle } = require('./handle.cjs');
const { binding, errno } = require('./internals.cjs');
const { asBuffer } = require('./stream.cjs');

/**
 * @typedef {{type: string, fd?: number, ipc?: boolean, input?: Uint8Array,
 *   handle?: import('./pipe.cjs').Pipe}} Redirection
 * @typedef {{file: string, args?: string[], cwd?: string, envPairs?: string[], stdio: Redirection[],
 *   timeout?: number, maxBuffer?: number, killSignal?: number, detached?: boolean}} Options
 */

/**
 * What the host is told about one of the child's descriptors.
 * @param {Redirection} redirection
 * @param {number} descriptor
 * @param {Redirection[]} all
 * @returns {number | string}
 */
function redirect({ type, fd, ipc }, descriptor, all) {
  if (ipc) host.unsupported('an IPC channel to a child process (`fork` or `cluster`)');
  if (type === 'ignore') return 'null';
  if (descriptor > 2) host.unsupported(`passing file descriptor ${descriptor} to a child process`);
  if (type === 'pipe' || type === 'overlapped') return host.freshId();
  if (fd === descriptor) return 'inherit';
  if (descriptor === 2 && fd === 1 && all[1].fd === 1) return 'stdout';
  return host.unsupported(
    "a child process's standard stream redirected to a file or another stream",
    "use 'pipe', 'inherit' or 'ignore'",
  );
}

/**
 * @param {Options} options
 * @returns {{id: number, pid: number, error?: string, pipes: (number | undefined)[]}}
 */
function launch({ file, args = [], cwd, envPairs = [], stdio, detached }) {
  const id = host.freshId();
  const streams = stdio.map(redirect);
  const [stdin, stdout, stderr] = streams;
  const env = Object.fromEntries(envPairs.map((pair) => pair.split(/=(.*)/s, 2)));
  const argv = [file, ...args.slice(1)];
  const spawn = { op: 'spawn', id, argv, env, cwd: cwd || null, stdin, stdout, stderr, socket_pairs: true };
  const { pid, error } = host.call(spawn);
  if (detached && error === undefined) host.call({ op: 'process', pid, group: pid });
  return { id, pid, error, pipes: streams.map((stream) => (typeof stream === 'number' ? stream : undefined)) };
}

/** @param {number} flags */
function isDetached(flags) {
  return (flags & binding('process_wrap').constants.kProcessFlagDetached) !== 0;
}

class Child extends Handle {
  /** @type {number | undefined} */
  pid;
  /** @type {((code: number, signal: string) => void) | undefined} Set by Node. */
  onexit;

  constructor() {
    super('PROCESSWRAP');
  }

  /** @param {import('./internals.cjs').Internal[]} values The options, which later versions pass one by one. */
  spawn(...values) {
    const [file, args, cwd, envPairs, stdio, flags] = values;
    /** @type {Options} */
    const options = typeof file === 'string' ? { file, args, cwd, envPairs, stdio, detached: isDetached(flags) } : file;
    const { id, pid, error, pipes } = launch(options);
    if (error !== undefined) return errno(error);
    this.pid = pid;
    signals.unreaped.add(pid);
    pipes.forEach((pipe, descriptor) => pipe && options.stdio[descriptor].handle?.attachStream(pipe));
    this.attach(id, (event) => {
      if (event.event !== 'exited') return;
      signals.unreaped.delete(pid);
      this.inScope(() => this.onexit?.(event.code ?? 0, event.signal ?? ''));
    });
    return 0;
  }

  /** @param {number} signal */
  kill(signal) {
    return this.pid === undefined ? errno('ESRCH') : signals.kill(this.pid, signal);
  }
}

/** One call of `spawnSync`: feeds the child and collects its output while the event loop stands still. */
class BlockingChild {
  /** @type {Set<number | undefined>} The handles that have not ended. */
  #open;
  /** @type {Buffer[][]} */
  #output = [[], [], []];
  #outputSize = 0;
  #input;
  #options;
  #launched;
  /** @type {{status: number | null, signal: string | null, error?: number}} */
  #result = { status: null, signal: null };

  /**
   * @param {Options} options
   * @param {ReturnType<typeof launch>} launched
   */
  constructor(options, launched) {
    this.#options = options;
    this.#launched = launched;
    this.#input = asBuffer(options.stdio[0].input ?? new Uint8Array());
    this.#open = new Set([launched.id, ...launched.pipes.filter((pipe) => pipe !== undefined)]);
  }

  run() {
    const { pid, pipes } = this.#launched;
    const deadline = this.#options.timeout ? host.time.now + this.#options.timeout * 1000 : null;
    if (pipes[0] !== undefined) this.#feed(pipes[0]);
    for (const id of pipes.slice(1)) if (id !== undefined) host.notify({ op: 'read', id });
    while (this.#open.size > 0) {
      const event = host.waitFor(({ id }) => this.#open.has(id), this.#result.error ? null : deadline);
      if (event === undefined) this.#abandon('ETIMEDOUT');
      else this.#onEvent(event);
    }
    const output = this.#output.map((pieces, index) => (index > 0 && pipes[index] ? Buffer.concat(pieces) : null));
    return { ...this.#result, output, pid };
  }

  /** @param {import('./host.cjs').HostEvent} event */
  #onEvent(event) {
    if (event.event === 'writable') return this.#feed(event.id);
    if (event.event === 'exited') Object.assign(this.#result, { status: event.code, signal: event.signal });
    if (event.event !== 'data') return this.#close(event.id);
    const bytes = Buffer.from(event.data, 'base64');
    this.#output[this.#launched.pipes.indexOf(event.id)].push(bytes);
    this.#outputSize += bytes.length;
    if (this.#outputSize > (this.#options.maxBuffer || Infinity)) this.#abandon('ENOBUFS');
    else host.notify({ op: 'read', id: event.id });
  }

  /** @param {number} id */
  #feed(id) {
    const { written, error } = host.write(id, this.#input);
    this.#input = this.#input.subarray(written);
    if (error !== undefined || this.#input.length === 0) this.#close(id);
  }

  /** @param {string} error */
  #abandon(error) {
    const { id, pid, pipes } = this.#launched;
    this.#result.error = errno(error);
    const { killSignal } = this.#options;
    if (this.#open.has(id)) signals.kill(pid, killSignal || binding('constants').os.signals.SIGTERM);
    for (const pipe of pipes) this.#close(pipe);
  }

  /** @param {number | undefined} id */
  #close(id) {
    if (this.#open.delete(id)) host.notify({ op: 'close', id });
  }
}

/** @param {Options} options */
function spawnBlocking(options) {
  const launched = launch(options);
  if (launched.error === undefined) return new BlockingChild(options, launched).run();
  return { error: errno(launched.error), status: null, signal: null, output: null, pid: 0 };
}

function install() {
  binding('process_wrap').Process = Child;
  binding('spawn_sync').spawn = spawnBlocking;
}

module.exports = { install };
