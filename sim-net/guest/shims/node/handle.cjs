// The base of the classes that stand in for libuv's handles.
'use strict';

const { AsyncResource } = require('node:async_hooks');
const host = require('./host.cjs');
const loop = require('./loop.cjs');

/** @typedef {import('./host.cjs').HostEvent} HostEvent */

class Handle {
  /** @type {number | undefined} The host's number for it, while it is open there. */
  id;
  #isReferenced = true;
  #type;
  /** Carries `AsyncLocalStorage` from the handle's maker to its callbacks. */
  #scope;

  /** @param {string} type Its name to `async_hooks`. */
  constructor(type) {
    this.#type = type;
    this.#scope = new AsyncResource(type);
  }

  /**
   * Directs the host's events for `id` here.
   * @param {number} id
   * @param {(event: HostEvent) => void} onEvent
   */
  attach(id, onEvent) {
    this.id = id;
    loop.receivers.set(id, { onEvent, keepsAlive: () => this.keepsAlive() });
  }

  /** @param {'close' | 'reset'} op */
  release(op) {
    if (this.id === undefined) return;
    loop.receivers.delete(this.id);
    // As in libuv, closing a handle leaves a standard descriptor open.
    if (this.id > 2) host.notify({ op, id: this.id });
    this.id = undefined;
  }

  /** @param {() => void} callback */
  inScope(callback) {
    this.#scope.runInAsyncScope(callback);
  }

  keepsAlive() {
    return this.#isReferenced;
  }

  /** @param {() => void} [callback] */
  close(callback) {
    this.release('close');
    if (callback) loop.defer(() => this.inScope(() => callback.call(this)));
  }

  ref() {
    this.#isReferenced = true;
  }

  unref() {
    this.#isReferenced = false;
  }

  hasRef() {
    return this.#isReferenced;
  }

  getAsyncId() {
    return this.#scope.asyncId();
  }

  getProviderType() {
    return this.#type;
  }

  /** An HTTP agent has given this connection to another request. */
  asyncReset() {
    this.#scope = new AsyncResource(this.#type);
  }
}

/**
 * A function that completes one of Node's request objects, in the asynchronous context of now.
 * @param {import('./internals.cjs').Internal} request
 * @returns {(...results: unknown[]) => void}
 */
function completion(request) {
  const scope = new AsyncResource('REQUEST');
  return (...results) => scope.runInAsyncScope(request.oncomplete, request, ...results);
}

module.exports = { Handle, completion };
