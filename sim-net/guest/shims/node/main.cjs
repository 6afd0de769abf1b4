// Makes this Node process a guest of the simulation, as ../PROTOCOL.md describes.
//
// The shim replaces what lies beneath Node's JavaScript library: its bindings to libuv, the
// clock and OpenSSL's entropy. Node's own timers, streams, `net`, `http` and `fetch` run unchanged.
'use strict';

/** The descriptor is absent in threads, which Node also preloads this file into. */
if (process.env.SIM_GUEST_FD !== undefined) {
  // This comes before anything that could fail, so that the host can test a Node it does not know.
  const hello = { op: 'hello', release: process.versions.node.split('.', 2).join('.') };
  require('node:fs').writeSync(Number(process.env.SIM_GUEST_FD), `${JSON.stringify(hello)}\n`);

  const host = require('./host.cjs');
  const isTooLate = require('./internals.cjs').isLoaded('net');

  // Finding the cache's folder loads `node:os`, so the machine comes first.
  require('./machine.cjs').install();
  require('./compile-cache.cjs').enable();

  require('./children.cjs').install();
  require('./clocks.cjs').install();
  require('./dns.cjs').install();
  require('./entropy.cjs').install();
  require('./exit.cjs').install();
  require('./http.cjs').install();
  require('./loop.cjs').install();
  require('./pipe.cjs').install();
  require('./pool.cjs').install();
  require('./signals.cjs').install();
  require('./stdio.cjs').install();
  // This builds on the two that serve the thread pool and the standard streams.
  require('./files.cjs').install();
  require('./tcp.cjs').install();
  require('./threads.cjs').install();
  require('./timers.cjs').install();
  require('./unsupported.cjs').install();
  // This loads parts of Node's library, which must find the bindings already replaced.
  require('./realm.cjs').install();

  const start = host.start();
  require('./clocks.cjs').begin();
  require('./entropy.cjs').seed(start.seed);
  require('./machine.cjs').begin(start);
  if (isTooLate) {
    host.unsupported(
      "code that loaded Node's networking before the simulation began",
      'move `--require` from NODE_OPTIONS to the command line',
    );
  }
}
