// Threads, and what is made for talking to them.
//
// A program's own threads cannot be simulated. Those that load and compile its modules run for
// real: they are part of starting the program, and it waits for each of their answers.
'use strict';

const host = require('./host.cjs');
const loop = require('./loop.cjs');
const pool = require('./pool.cjs');
const stack = require('./stack.cjs');
const { binding, define, intercept, interceptNew, internal } = require('./internals.cjs');

/** The entry point of the thread that runs the hooks of `module.register`. */
const HOOKS_THREAD = 'internal/modules/esm/worker';

/** Requests to the hooks' thread take turns like those to the thread pool. */
function serialiseHooks() {
  for (const { prototype } of Object.values(internal('modules/esm/hooks'))) {
    if (!prototype?.makeAsyncRequest) continue;
    intercept(prototype, 'makeAsyncRequest', (original, values) => pool.promiseLater(() => original(...values)));
  }
}

function installWorkers() {
  interceptNew(binding('worker'), 'Worker', (original, values) => {
    if (String(values[0]).endsWith(HOOKS_THREAD)) serialiseHooks();
    else if (!stack.isInLoaderHook()) host.unsupported('a worker thread');
    return original(...values);
  });
}

/** A port that kept the real loop alive would stop ours, which runs when that one is empty. */
function installPorts() {
  const { prototype } = binding('messaging').MessagePort;
  const { unref } = prototype;
  // Node moves these methods about when it loads its side of ports.
  internal('worker/io');
  /** @type {WeakSet<object>} */
  const watched = new WeakSet();
  intercept(prototype, 'ref', (_original, _values, port) => {
    unref.call(port);
    loop.holds.add(port);
    if (!watched.has(port)) port.once('close', () => loop.holds.delete(port));
    watched.add(port);
  });
  intercept(prototype, 'unref', (original, _, port) => {
    loop.holds.delete(port);
    original();
  });
  /** @this {object} */
  function hasRef() {
    return loop.holds.has(this);
  }
  define(prototype, 'hasRef', hasRef);
  // The real loop delivers messages and closings, between two of our turns.
  for (const name of ['postMessage', 'close']) {
    intercept(prototype, name, (original, values) => {
      loop.defer(() => {});
      return original(...values);
    });
  }
}

/** With no other thread to wake it, a timed wait is a sleep. */
function installAtomics() {
  intercept(Atomics, 'wait', (original, [array, index, value, timeout]) => {
    if (!(timeout < Infinity) || stack.isInLoaderHook()) return original(array, index, value, timeout);
    const outcome = original(array, index, value, 0);
    if (outcome !== 'timed-out') return outcome;
    host.waitFor(() => false, host.time.now + Math.ceil(timeout * 1000));
    return outcome;
  });
  intercept(Atomics, 'waitAsync', (original, values) =>
    values[3] > 0 && values[3] < Infinity ? host.unsupported('`Atomics.waitAsync` with a timeout') : original(...values),
  );
}

function install() {
  installWorkers();
  installPorts();
  installAtomics();
}

module.exports = { install };
