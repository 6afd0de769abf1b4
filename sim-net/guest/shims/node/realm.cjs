// What V8 itself provides in every realm: the main one, and each context of `node:vm`, which is
// where some test frameworks run tests.
'use strict';

const { wallClock } = require('./clocks.cjs');
const { random } = require('./entropy.cjs');
const { binding, define, intercept, interceptNew, internal } = require('./internals.cjs');

/** @typedef {import('./internals.cjs').Internal} Internal */

/** @type {WeakMap<object, unknown>} The target of each `WeakRef`. */
const targets = new WeakMap();
/** @type {AbortSignal[]} */
const signals = [];

/** @type {Record<string, (realm: Internal) => void>} How to tame each global. */
const TAMERS = {
  Date(realm) {
    const RealDate = realm.Date;
    const VirtualDate = new Proxy(RealDate, {
      construct: (_, values, derived) => Reflect.construct(RealDate, values.length > 0 ? values : [wallClock()], derived),
      apply: () => new RealDate(wallClock()).toString(),
    });
    define(RealDate, 'now', wallClock);
    define(RealDate.prototype, 'constructor', VirtualDate);
    define(realm, 'Date', VirtualDate);
  },

  Temporal({ Temporal }) {
    if (Temporal === undefined) return;
    const instant = () => Temporal.Instant.fromEpochMilliseconds(wallClock());
    const zoned = (zone = Temporal.Now.timeZoneId()) => instant().toZonedDateTimeISO(zone);
    define(Temporal.Now, 'instant', instant);
    define(Temporal.Now, 'zonedDateTimeISO', zoned);
    for (const part of ['DateTime', 'Date', 'Time']) {
      define(Temporal.Now, `plain${part}ISO`, (/** @type {unknown} */ zone) => zoned(zone)[`toPlain${part}`]());
    }
  },

  Intl(realm) {
    const { prototype } = realm.Intl.DateTimeFormat;
    const boundFormat = Object.getOwnPropertyDescriptor(prototype, 'format')?.get;
    Object.defineProperty(prototype, 'format', {
      get() {
        const format = boundFormat?.call(this);
        return (/** @type {unknown} */ date = wallClock()) => format(date);
      },
    });
    intercept(prototype, 'formatToParts', (original, [date = wallClock()]) => original(date));
  },

  Math(realm) {
    define(realm.Math, 'random', random);
  },

  // The collector runs when it likes, so nothing that the program can watch is ever collected.
  WeakRef(realm) {
    interceptNew(realm, 'WeakRef', (original, [target]) => {
      const reference = original(target);
      targets.set(reference, target);
      return reference;
    });
  },

  FinalizationRegistry(realm) {
    define(realm.FinalizationRegistry.prototype, 'register', () => {});
  },

  // V8 would compile on other threads, and `fetch` has its HTTP parser in WebAssembly.
  WebAssembly(realm) {
    const wasm = realm.WebAssembly;
    wasm.compile = async (/** @type {unknown} */ source) => new wasm.Module(source);
    wasm.instantiate = async (/** @type {unknown} */ source, /** @type {unknown} */ imports) => {
      if (source instanceof wasm.Module) return new wasm.Instance(source, imports);
      const compiled = new wasm.Module(source);
      return { module: compiled, instance: new wasm.Instance(compiled, imports) };
    };
  },
};

/** @param {Internal} sandbox A new context. Globals that it was given are not the context's own. */
function tameContext(sandbox) {
  const realm = require('node:vm').runInContext('this', sandbox);
  for (const [name, tame] of Object.entries(TAMERS)) {
    if (sandbox === realm || !(name in sandbox)) tame(realm);
  }
}

/** Node has its own copy of the real `Date.now`, which goes into the first 48 bits. */
function tameTimeInUuids() {
  const source = internal('crypto/random');
  if (source.randomUUIDv7 === undefined) return;
  intercept(source, 'randomUUIDv7', (original, values) => {
    const time = wallClock().toString(16).padStart(12, '0');
    return `${time.slice(0, 8)}-${time.slice(8)}${original(...values).slice(13)}`;
  });
}

function install() {
  tameTimeInUuids();
  intercept(binding('contextify'), 'makeContext', (original, values) => {
    const made = original(...values);
    tameContext(typeof values[0] === 'object' ? values[0] : made);
    return made;
  });
  for (const tame of Object.values(TAMERS)) tame(globalThis);

  // Node holds these weakly by private means, and clears the timer of one that is collected.
  for (const name of ['timeout', 'any']) {
    intercept(AbortSignal, name, (original, values) => {
      const signal = original(...values);
      signals.push(signal);
      return signal;
    });
  }
}

module.exports = { install };
