// The remaining ways to reach the real world. Each ends the run, and says what was tried.
'use strict';

const host = require('./host.cjs');
const { binding, define, intercept, interceptNew } = require('./internals.cjs');

let admitsAddons = false;

/** @param {boolean} admits Whether what is loaded from now on is known only to compute. */
function admitAddons(admits) {
  admitsAddons = admits;
}

function install() {
  interceptNew(binding('udp_wrap'), 'UDP', () => host.unsupported('a UDP socket'));
  for (const watcher of [binding('fs_event_wrap').FSEvent, binding('fs').StatWatcher]) {
    define(watcher.prototype, 'start', (/** @type {string} */ path) => host.unsupported(`watching ${path} for changes`));
  }
  for (const name of ['open', 'openFileHandle']) {
    intercept(binding('fs'), name, (original, values) =>
      values[0] === '/dev/tty' ? host.unsupported(`opening ${values[0]}`) : original(...values),
    );
  }
  define(binding('inspector'), 'open', () => host.unsupported("opening the inspector's port"));
  if ('execve' in process) define(process, 'execve', () => host.unsupported('`process.execve`'));

  // Native code makes its own system calls, and there is no telling whether it will.
  intercept(process, 'dlopen', (original, values) => {
    if (admitsAddons || process.env.SIM_GUEST_ADDONS === '1') return original(...values);
    return host.unsupported(
      `the native addon ${values[1]}`,
      'if it uses no network, clock, entropy or threads, set SIM_GUEST_ADDONS=1',
    );
  });
}

module.exports = { admitAddons, install };
