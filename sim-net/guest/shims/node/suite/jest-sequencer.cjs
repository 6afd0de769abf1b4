// Gives jest the files that are wanted. Its own order depends on how long they took the last time.
'use strict';

const link = require('./link.cjs');

/** @typedef {{path: string}} TestFile */

module.exports = class Sequencer {
  /** @param {TestFile[]} files */
  sort(files) {
    const wanted = files.filter(({ path }) => link.wantsFile(link.nameOf(path)));
    // With no file to run, jest ends without a word to its reporters.
    if (wanted.length === 0 && files.length > 0) link.report('finished');
    return wanted.sort((one, other) => Number(one.path > other.path) - Number(one.path < other.path));
  }

  cacheResults() {}
};
