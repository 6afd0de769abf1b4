// Signals, received and sent. None reaches a real process.
'use strict';

const { AsyncResource } = require('node:async_hooks');
const host = require('./host.cjs');
const { binding, errno, privateProcess } = require('./internals.cjs');

/** Node, or the system, lets these pass when the program has no handler. */
const HARMLESS = new Set(['SIGCHLD', 'SIGCONT', 'SIGPIPE', 'SIGURG', 'SIGUSR1', 'SIGWINCH', 'SIGXFSZ']);

/** @type {Record<string, number>} */
const NUMBERS = binding('constants').os.signals;

/** @type {Set<number>} The children whose end Node has not seen. The system keeps their ids. */
const unreaped = new Set();
/** @type {Map<Watcher, string>} */
const watchers = new Map();

/** @param {number} signal */
function nameOf(signal) {
  return Object.keys(NUMBERS).find((name) => NUMBERS[name] === signal);
}

/** Node makes one for each signal that the program listens to. It never keeps the process alive. */
class Watcher extends AsyncResource {
  /** @type {((signal: number) => void) | undefined} Set by Node. */
  onsignal;

  constructor() {
    super('SIGNALWRAP');
  }

  /** @param {number} signal */
  start(signal) {
    const name = nameOf(signal);
    if (name === undefined || name === 'SIGKILL' || name === 'SIGSTOP') return errno('EINVAL');
    watchers.set(this, name);
    return 0;
  }

  unref() {}

  close() {
    watchers.delete(this);
  }
}

/** @param {string} signal */
function watchersOf(signal) {
  return [...watchers.keys()].filter((watcher) => watchers.get(watcher) === signal);
}

/** @param {string} signal */
function deliver(signal) {
  const listening = watchersOf(signal);
  if (listening.length === 0 && !HARMLESS.has(signal)) host.exit({ signal });
  for (const watcher of listening) watcher.runInAsyncScope(() => watcher.onsignal?.(NUMBERS[signal]));
}

/**
 * As the system call.
 * @param {number} pid
 * @param {number} number
 */
function kill(pid, number) {
  const signal = number === 0 ? null : nameOf(number);
  if (signal === undefined) return errno('EINVAL');
  const { caller, error } = host.call({ op: 'kill', pid, signal });
  if (error !== undefined && !unreaped.has(pid)) return errno(error);
  if (!caller || signal === null) return 0;
  if (watchersOf(signal).length > 0) host.inbox.push({ event: 'signal', signal });
  else deliver(signal);
  return 0;
}

function install() {
  binding('signal_wrap').Signal = Watcher;
  privateProcess._kill = kill;
}

module.exports = { deliver, install, kill, unreaped };
