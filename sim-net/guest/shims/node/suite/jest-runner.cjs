// jest-circus, with a handler of its events that selects the tests and reports on them.
'use strict';

const { realpathSync } = require('node:fs');
const { createRequire } = require('node:module');
const link = require('./link.cjs');
const { admitAddons } = require('../unsupported.cjs');

/** @typedef {import('../internals.cjs').Internal} Internal */

/** @type {Map<Internal, string>} The tests that are wanted. */
const ids = new Map();

/** The one that jest itself would use, wherever the package manager has put it. */
function circus() {
  let from = realpathSync(process.argv[1]);
  for (const name of ['jest-cli', 'jest-config', 'jest-circus/runner']) from = createRequire(from).resolve(name);
  const loaded = require(from);
  return loaded.default ?? loaded;
}

/**
 * @param {Internal} block
 * @param {string[]} names
 */
function select(block, names) {
  for (const child of block.children) {
    if (child.type !== 'test') {
      select(child, [...names, child.name]);
      continue;
    }
    const id = link.idOf([...names, child.name]);
    child.concurrent = false;
    if (link.wants(id)) ids.set(child, id);
    else child.mode = 'skip';
  }
  // Otherwise they run even if all the tests are skipped.
  if (wantedIn(block).length === 0) block.hooks = [];
}

/**
 * @param {Internal} block
 * @returns {string[]}
 */
function wantedIn(block) {
  return block.children.flatMap((/** @type {Internal} */ child) => (child.type === 'test' ? (ids.get(child) ?? []) : wantedIn(child)));
}

/**
 * @param {string} file
 * @param {Internal} event
 * @param {Internal} state
 */
function handle(file, event, state) {
  const test = ids.get(event.test);
  if (event.name === 'run_start') {
    select(state.rootDescribeBlock, [file]);
    link.report('collected', { tests: wantedIn(state.rootDescribeBlock) });
  } else if (event.name === 'run_describe_start') {
    link.report('preparing', { tests: wantedIn(event.describeBlock) });
  } else if (test === undefined) {
    return;
  } else if (event.name === 'test_start') {
    link.begin(test);
  } else if (event.name === 'test_skip' || event.name === 'test_todo') {
    link.report('skipped', { test });
  } else if (event.name === 'test_done' && event.test.errors.length === 0) {
    link.report('passed', { test });
  } else if (event.name === 'test_done') {
    // What was thrown, and an error that was made where the test is defined.
    const [thrown, origin] = [event.test.errors[0]].flat();
    link.fail(test, typeof thrown === 'string' ? { message: thrown, stack: origin?.stack } : (thrown ?? origin));
  }
}

/** @param {Internal[]} values */
module.exports = function runTests(...values) {
  const [, , environment, , path] = values;
  const own = environment.handleTestEvent?.bind(environment);
  environment.handleTestEvent = async (/** @type {Internal} */ event, /** @type {Internal} */ state) => {
    await own?.(event, state);
    handle(link.nameOf(path), event, state);
  };
  admitAddons(false);
  return circus()(...values).finally(() => admitAddons(true));
};
