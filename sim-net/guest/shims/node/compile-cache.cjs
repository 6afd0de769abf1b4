// Every run starts the program afresh, so Node's cache of compiled code (22 and later) sets the
// rate of seeds.
'use strict';

/** @type {{enableCompileCache?: () => unknown, flushCompileCache?: () => void}} */
const { enableCompileCache, flushCompileCache } = require('node:module');

let isSaved = false;

/** Call this before the run's own temporary folder is set, so that the cache outlives the run. */
function enable() {
  enableCompileCache?.();
}

/** Node saves the cache when it exits, but most guests are killed. */
function saveOnce() {
  if (isSaved) return;
  isSaved = true;
  flushCompileCache?.();
}

module.exports = { enable, saveOnce };
