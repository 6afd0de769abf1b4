// Expects two reads to finish in order, which holds only if one waits for the other.
import assert from 'node:assert/strict';
import { stat } from 'node:fs/promises';

const files = ['child.cjs', 'typed.ts'];
const finished = [];
const look = (file) => stat(file).then(() => finished.push(file));
if (process.argv[2] === 'together') await Promise.all(files.map(look));
else for (const file of files) await look(file);
assert.deepEqual(finished, files);
