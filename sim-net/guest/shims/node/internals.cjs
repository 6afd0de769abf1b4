// Access to Node's private modules and bindings, which `--expose-internals` opens.
'use strict';

/**
 * A private object of Node's. These have no published types.
 * @typedef {any} Internal
 */

/**
 * @param {string} name
 * @returns {Internal}
 */
function internal(name) {
  return require(`internal/${name}`);
}

/** Loads the module that hands out bindings, without its warning and its two globals. */
function openBindings() {
  const { emitWarning } = process;
  process.emitWarning = () => {};
  const opened = internal('test/binding');
  process.emitWarning = emitWarning;
  Reflect.deleteProperty(globalThis, 'internalBinding');
  Reflect.deleteProperty(globalThis, 'primordials');
  return opened;
}

/** @type {{internalBinding: (name: string) => Internal, primordials: Internal}} */
const { internalBinding: binding, primordials } = openBindings();

/** @type {Internal} */
const privateProcess = process;

/**
 * Whether a module of Node's library has been loaded, and so has taken its bindings.
 * @param {string} name
 * @returns {boolean}
 */
function isLoaded(name) {
  return privateProcess.moduleLoadList.includes(`NativeModule ${name}`);
}

/**
 * libuv's number for an errno name.
 * @param {string} name
 * @returns {number}
 */
function errno(name) {
  const uv = binding('uv');
  return uv[`UV_${name}`] ?? uv.UV_EIO;
}

/**
 * Sets a property that may be read-only or a getter, and keeps its visibility.
 * @param {object} owner
 * @param {string} name
 * @param {unknown} value
 */
function define(owner, name, value) {
  Object.defineProperty(owner, name, { value, writable: true, configurable: true });
}

/**
 * Routes calls of a method through `handler`, which may pass them on to `original`.
 * @param {Internal} owner
 * @param {string} name
 * @param {(original: (...values: Internal[]) => Internal, values: Internal[], self: Internal) => unknown} handler
 */
function intercept(owner, name, handler) {
  const method = owner[name];
  /**
   * @this {unknown}
   * @param {unknown[]} values
   */
  function intercepted(...values) {
    return handler((...passed) => Reflect.apply(method, this, passed), values, this);
  }
  define(owner, name, intercepted);
}

/**
 * Routes `new` of a class through `handler`, which may pass it on to `original`.
 * @param {Internal} owner
 * @param {string} name
 * @param {(original: (...values: Internal[]) => Internal, values: Internal[]) => object} handler
 */
function interceptNew(owner, name, handler) {
  /** @type {ProxyHandler<Internal>} */
  const traps = {
    construct: (target, values, derived) => handler((...passed) => Reflect.construct(target, passed, derived), values),
  };
  define(owner, name, new Proxy(owner[name], traps));
}

module.exports = {
  binding,
  define,
  errno,
  intercept,
  interceptNew,
  internal,
  isLoaded,
  primordials,
  privateProcess,
};
