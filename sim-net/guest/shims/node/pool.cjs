// libuv's thread pool: files, compression and cryptography.
//
// The work is real, but each operation starts only when the loop gives it the process to itself.
// So operations take effect and complete in the order in which they were asked for.
'use strict';

const { AsyncResource } = require('node:async_hooks');
const loop = require('./loop.cjs');
const { binding, define, intercept, interceptNew } = require('./internals.cjs');

/** @typedef {import('./internals.cjs').Internal} Internal */

const { FSReqCallback, kUsePromises } = binding('fs');

/** @param {() => void} start Runs in the asynchronous context of now. */
function later(start) {
  const scope = new AsyncResource('THREADPOOL');
  loop.runAlone(() => scope.runInAsyncScope(start));
}

/**
 * @param {() => unknown} start Returns a promise of real work.
 * @returns {Promise<unknown>}
 */
function promiseLater(start) {
  return new Promise((resolve, reject) => {
    later(() => {
      try {
        resolve(start());
      } catch (error) {
        reject(error);
      }
    });
  });
}

/**
 * @param {Internal} request
 * @param {() => void} start
 */
function requestLater(request, start) {
  later(() => {
    try {
      start();
    } catch (error) {
      request.oncomplete(error);
    }
  });
}

/** @param {Internal} owner Its functions are asynchronous when given a request, or the mark that asks for a promise. */
function serialiseFileCalls(owner) {
  for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(owner))) {
    if (typeof value !== 'function' || !/^[a-z]/.test(name) || name === 'constructor') continue;
    intercept(owner, name, (original, values) => {
      if (values.includes(kUsePromises)) return promiseLater(() => original(...values));
      const request = values.find((candidate) => candidate instanceof FSReqCallback);
      return request === undefined ? original(...values) : requestLater(request, () => original(...values));
    });
  }
}

function serialiseFiles() {
  const directories = binding('fs_dir');
  for (const owner of [binding('fs'), directories, directories.DirHandle.prototype]) serialiseFileCalls(owner);
  intercept(binding('fs').FileHandle.prototype, 'close', (original) => promiseLater(original));
}

function serialiseCompression() {
  /** @type {WeakMap<object, (() => void)[]>} Streams whose write has not started, and what must follow it. */
  const waiting = new WeakMap();
  for (const { prototype } of Object.values(binding('zlib')).filter((value) => value.prototype?.write)) {
    intercept(prototype, 'write', (original, values, stream) => {
      const steps = [() => original(...values)];
      waiting.set(stream, steps);
      later(() => {
        waiting.delete(stream);
        for (const step of steps) step();
      });
    });
    // Node can close a stream during a write, but aborts on a write to one that is closed.
    intercept(prototype, 'close', (original, _, stream) => waiting.get(stream)?.push(original) ?? original());
  }
}

function serialiseCryptography() {
  const crypto = binding('crypto');
  for (const name of Object.keys(crypto).filter((key) => /^[A-Z]\w+Job$/.test(key))) {
    interceptNew(crypto, name, (original, values) => {
      const job = original(...values);
      if (values[0] === crypto.kCryptoJobSync) return job;
      const run = job.run.bind(job);
      define(job, 'run', () => (job.ondone ? later(run) : promiseLater(run)));
      return job;
    });
  }
}

function install() {
  serialiseFiles();
  serialiseCompression();
  serialiseCryptography();
}

module.exports = { install, promiseLater };
