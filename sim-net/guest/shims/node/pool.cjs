// libuv's thread pool: files, compression and cryptography.
//
// The work is real, but each operation starts only when the loop gives it the process to itself.
// So operations take effect and complete in the order in which they were asked for, unless the
// seed slows one on a file.
'use strict';

const { AsyncResource } = require('node:async_hooks');
const { basename } = require('node:path');
const host = require('./host.cjs');
const loop = require('./loop.cjs');
const stack = require('./stack.cjs');
const { binding, define, intercept, interceptNew } = require('./internals.cjs');

/** @typedef {import('./internals.cjs').Internal} Internal */

const { FSReqCallback, kUsePromises } = binding('fs');

/** The calls on an open file that the seed may slow. It may slow every call that takes a path. */
const SLOW_ON_DESCRIPTORS = /^(write|ftruncate|fsync|fdatasync)/;

/**
 * How long the seed makes a file operation take, in microseconds. Loading modules takes no time.
 * @param {string} name
 * @param {unknown} file
 */
function delayOf(name, file) {
  const isPath = typeof file === 'string' || Buffer.isBuffer(file);
  if (!(isPath || SLOW_ON_DESCRIPTORS.test(name)) || stack.isReadingModule()) return 0;
  // Words with digits are mostly ids, and the host wants a name that other runs will use too.
  const operation = isPath ? `${name} ${basename(String(file)).replace(/\w*\d\w*/g, '*')}` : name;
  return host.call({ op: 'file', operation: Buffer.from(operation).toString() }).delay;
}

/** @param {() => void} start Runs in the asynchronous context of now. */
function later(start, delay = 0) {
  const scope = new AsyncResource('THREADPOOL');
  loop.runAlone(() => scope.runInAsyncScope(start), delay);
}

/**
 * @param {() => unknown} start Returns a promise of real work.
 * @returns {Promise<unknown>}
 */
function promiseLater(start, delay = 0) {
  return new Promise((resolve, reject) => {
    later(() => {
      try {
        resolve(start());
      } catch (error) {
        reject(error);
      }
    }, delay);
  });
}

/**
 * @param {Internal} request
 * @param {() => void} start
 * @param {number} delay
 */
function requestLater(request, start, delay) {
  later(() => {
    try {
      start();
    } catch (error) {
      request.oncomplete(error);
    }
  }, delay);
}

/** @param {Internal} owner Its functions are asynchronous when given a request, or the mark that asks for a promise. */
function serialiseFileCalls(owner) {
  for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(owner))) {
    if (typeof value !== 'function' || !/^[a-z]/.test(name) || name === 'constructor') continue;
    intercept(owner, name, (original, values) => {
      const start = () => original(...values);
      if (values.includes(kUsePromises)) return promiseLater(start, delayOf(name, values[0]));
      const request = values.find((candidate) => candidate instanceof FSReqCallback);
      return request === undefined ? start() : requestLater(request, start, delayOf(name, values[0]));
    });
  }
}

function serialiseFiles() {
  const directories = binding('fs_dir');
  for (const owner of [binding('fs'), directories, directories.DirHandle.prototype]) serialiseFileCalls(owner);
  intercept(binding('fs').FileHandle.prototype, 'close', (original) => promiseLater(original));
  // From Node 26, a job may do several steps at once, such as opening, reading and closing.
  for (const name of Object.keys(binding('fs')).filter((key) => key.endsWith('Job'))) {
    interceptNew(binding('fs'), name, (original, values) => {
      const job = original(...values);
      intercept(job, 'run', (run) => later(run, delayOf(name.replace(/Job$/, ''), values[0])));
      return job;
    });
  }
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
