// Runs mocha with our reporter, in one process and to the end.
'use strict';

const link = require('./link.cjs');
const { withoutOptions } = require('./words.cjs');

link.report('note', { text: "mocha's parallel mode is switched off: the tests run one at a time" });
link.runScript((words) => [
  ...withoutOptions(words, /^(-R|--reporter|-j|--jobs)$/).filter((word) => !/^(-[pbw]|--parallel|--bail|--watch)$/.test(word)),
  ...['--reporter', require.resolve('./mocha-reporter.cjs'), '--no-parallel', '--no-bail', '--full-trace', '--exit'],
]);
