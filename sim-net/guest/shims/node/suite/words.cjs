// Command lines.
'use strict';

/**
 * `words` without the options that `names` matches, and without their values.
 * @param {string[]} words
 * @param {RegExp} names
 */
function withoutOptions(words, names) {
  return words.filter((word, index) => !names.test(word.split('=')[0]) && !names.test(words[index - 1] ?? ''));
}

module.exports = { withoutOptions };
