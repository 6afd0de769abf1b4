// The mocha reporter. It also takes the tests that are not wanted out of the suite.
'use strict';

const link = require('./link.cjs');

/** @typedef {import('../internals.cjs').Internal} Internal */

/** @type {Map<Internal, string>} */
const ids = new Map();
/** @type {Set<Internal>} */
const started = new Set();
/** @type {Internal} */
let current;

/** @param {Internal} test A test that is tried again is a copy. */
function idOf(test) {
  return ids.get(test?.retriedTest?.() ?? test);
}

/**
 * @param {Internal} suite
 * @returns {Internal[]}
 */
function testsOf(suite) {
  return [...suite.tests, ...suite.suites.flatMap(testsOf)];
}

/**
 * @param {Internal} runner
 * @param {Internal} suite
 */
function select(runner, suite) {
  for (const test of suite.tests) ids.set(test, link.idOf([link.nameOf(test.file ?? ''), ...test.titlePath()]));
  const matches = (/** @type {Internal} */ test) => runner._grep.test(test.fullTitle()) !== Boolean(runner._invert);
  suite.tests = suite.tests.filter((/** @type {Internal} */ test) => matches(test) && link.wants(idOf(test) ?? ''));
  for (const inner of suite.suites) select(runner, inner);
}

/** A test lasts until its `afterEach` hooks have run, which no event announces. */
function endCurrent() {
  if (current !== undefined) link.report(current.isPending() ? 'skipped' : 'passed', { test: idOf(current) });
  current = undefined;
}

/** @param {Internal} suite */
function waitingIn(suite) {
  return testsOf(suite).flatMap((test) => (started.has(test) ? [] : (idOf(test) ?? [])));
}

/**
 * @param {Internal} failed A test, or a hook.
 * @param {unknown} error
 */
function fail(failed, error) {
  const isSetUp = failed.type === 'hook' && failed.title.startsWith('"before all"');
  const test = idOf(failed) ?? idOf(current) ?? idOf([...started].at(-1));
  for (const id of isSetUp ? waitingIn(failed.parent) : [test]) if (id !== undefined) link.fail(id, error);
}

module.exports = class Reporter {
  /** @param {Internal} runner */
  constructor(runner) {
    runner.on('start', () => {
      select(runner, runner.suite);
      link.report('collected', { tests: waitingIn(runner.suite) });
    });
    runner.on('suite', (/** @type {Internal} */ suite) => {
      endCurrent();
      link.report('preparing', { tests: waitingIn(suite) });
    });
    runner.on('test', (/** @type {Internal} */ test) => {
      endCurrent();
      started.add((current = test));
      link.begin(idOf(test) ?? '');
    });
    runner.on('hook', (/** @type {Internal} */ hook) => hook.title.startsWith('"after all"') && endCurrent());
    runner.on('pending', (/** @type {Internal} */ test) => {
      endCurrent();
      started.add(test);
      link.report('skipped', { test: idOf(test) });
    });
    runner.on('fail', fail);
    runner.on('retry', fail);
    runner.on('end', () => {
      endCurrent();
      link.report('finished');
    });
  }
};
