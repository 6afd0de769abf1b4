// Runs jest in one process, with our sequencer, test runner and reporter.
'use strict';

const { join } = require('node:path');
const link = require('./link.cjs');
const stack = require('../stack.cjs');
const { admitAddons } = require('../unsupported.cjs');
const { withoutOptions } = require('./words.cjs');

/**
 * Loads one of our modules now, since jest would compile it with the project's settings.
 * @param {string} name
 */
function loaded(name) {
  require(name);
  return require.resolve(name);
}

// jest resolves modules, and may compile them, with addons that only compute.
admitAddons(true);
stack.useProgramsSourceMaps();
link.report('note', { text: "jest's workers are switched off: the tests run one at a time" });
link.runScript((words) => [
  `--reporters=${loaded('./jest-reporter.cjs')}`,
  `--testRunner=${loaded('./jest-runner.cjs')}`,
  `--testSequencer=${loaded('./jest-sequencer.cjs')}`,
  // Unlike the run's own temporary folder, this one keeps compiled files for the next run.
  `--cacheDirectory=${join(__dirname, 'jest-cache')}`,
  '--haste={"forceNodeFilesystemAPI":true}',
  ...['--runInBand', '--maxConcurrency=1', '--bail=0', '--ci', '--forceExit', '--no-coverage', '--no-watchman'],
  ...withoutOptions(words, /^(-w|--max-?[wW]orkers|--cacheDirectory|--maxConcurrency|--outputFile)$/).filter(
    (word) => !/^(-[biu]|--(bail|coverage|collectCoverage|watch|watchAll|watchman|updateSnapshot))(=|$)/.test(word),
  ),
]);
