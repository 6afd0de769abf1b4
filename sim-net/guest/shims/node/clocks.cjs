// Node's clocks. `Date` belongs to each realm, and is in realm.cjs.
'use strict';

const host = require('./host.cjs');
const { binding, internal } = require('./internals.cjs');

// A real monotonic clock is never at 0, and programs take 0 to mean "not set".
const BOOT_MICROSECONDS = 1e9;

/** Microseconds since the machine booted. */
function sinceBoot() {
  return BOOT_MICROSECONDS + host.readClock();
}

/** The wall clock in milliseconds, as `Date.now` gives it. */
function wallClock() {
  return Math.floor((host.time.epoch + host.readClock()) / 1000);
}

/** Milliseconds since the process started. */
function sinceStart() {
  return (host.readClock() - host.time.started) / 1000;
}

function installHighResolutionTime() {
  const methods = binding('process_methods');
  /** @type {Uint32Array} The high and low words of the seconds, then the nanoseconds. */
  const words = methods.hrtimeBuffer;
  const nanoseconds = new BigUint64Array(words.buffer, 0, 1);
  methods.hrtime = () => {
    const now = sinceBoot();
    words.set([0, Math.floor(now / 1e6), (now % 1e6) * 1000]);
  };
  methods.hrtimeBigInt = () => {
    nanoseconds[0] = BigInt(sinceBoot()) * 1000n;
  };
}

/** `Event` took the real clock before the shim ran, so an event is stamped when it is first asked. */
function installEventTime() {
  /** @type {WeakMap<Event, number>} */
  const stamps = new WeakMap();
  Object.defineProperty(Event.prototype, 'timeStamp', {
    get() {
      if (!stamps.has(this)) stamps.set(this, sinceStart());
      return stamps.get(this);
    },
  });
}

function install() {
  installHighResolutionTime();
  installEventTime();
  internal('perf/utils').now = sinceStart;
  process.uptime = () => sinceStart() / 1000;
}

/** Sets `performance.timeOrigin`, once the start is known. */
function begin() {
  const { constants, milestones } = binding('performance');
  milestones[constants.NODE_PERFORMANCE_MILESTONE_TIME_ORIGIN_TIMESTAMP] = host.time.epoch + host.time.started;
}

module.exports = { begin, install, sinceBoot, wallClock };
