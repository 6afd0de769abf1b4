// Reports on jest's files. The test runner reports on their tests.
'use strict';

const link = require('./link.cjs');

/** @typedef {{path: string}} TestFile */

module.exports = class Reporter {
  /** @param {TestFile} file */
  onTestFileStart({ path }) {
    link.report('preparing', { tests: [link.nameOf(path)] });
  }

  /**
   * @param {TestFile} file
   * @param {{testExecError?: unknown}} result
   */
  onTestFileResult({ path }, { testExecError }) {
    if (testExecError) link.failLatest(link.nameOf(path), testExecError);
    else link.report('preparing', { tests: [] });
  }

  onRunComplete() {
    link.report('finished');
  }

  getLastError() {}
};
