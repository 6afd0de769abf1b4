// Stands in for `node --test`, under which Node loads its networking before any preloaded file.
// The host drops that option, and runs this file with the remaining arguments.
'use strict';

const { statSync } = require('node:fs');
const { resolve } = require('node:path');
const { binding, intercept, internal, primordials } = require('./internals.cjs');

/** @param {string} file Needs no second process to isolate it, and that would halve the rate of seeds. */
function runHere(file) {
  process.argv[1] = resolve(file);
  require('node:module').runMain(process.argv[1]);
}

/** Runs Node's own entry point for `--test`, which finds the files and starts a child for each. */
function runInChildren() {
  intercept(internal('options'), 'getOptionValue', (original, [name]) => name === '--test' || original(name));
  const alreadyDone = () => {};
  Object.assign(internal('process/pre_execution'), {
    prepareMainThreadExecution: alreadyDone,
    prepareTestRunnerMainExecution: alreadyDone,
    markBootstrapComplete: alreadyDone,
  });
  const name = 'internal/main/test_runner';
  const parameters = ['process', 'require', 'internalBinding', 'primordials'];
  const main = require('node:vm').compileFunction(binding('builtins').natives[name], parameters, {
    filename: `node:${name}`,
  });
  main(process, require, binding, primordials);
}

process.argv.splice(1, 1);
const files = process.argv.slice(1);
if (files.length === 1 && statSync(files[0], { throwIfNoEntry: false })?.isFile()) runHere(files[0]);
else runInChildren();
