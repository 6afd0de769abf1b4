// Prints what a program can learn about where and when it runs.
'use strict';

const { execFileSync } = require('node:child_process');
const crypto = require('node:crypto');
const fs = require('node:fs');
const os = require('node:os');

const { TZ, LANG, FOLDER, PWD } = process.env;
const random = Buffer.alloc(8);
fs.readSync(fs.openSync('/dev/urandom'), random);

console.log(TZ, LANG, FOLDER, PWD, process.argv[2], process.execArgv, process.cwd());
console.log(fs.realpathSync('.'), fs.realpathSync.native('.'), fs.mkdtempSync(`${os.tmpdir()}/made-`));
console.log(String(execFileSync('pwd')), random, crypto.randomUUIDv7?.());
console.log(new Date(), globalThis.Temporal?.Now.plainDateTimeISO().toString());
console.log(process.pid, process.ppid, os.hostname(), process.resourceUsage(), process.availableMemory());
setTimeout(() => console.log(new Error('with the frames of the shim').stack));
