#!/usr/bin/env node
// Runs the binary from this platform's package, with our arguments, streams, signals and status.
import { spawn } from 'node:child_process';
import { createRequire } from 'node:module';
import { constants } from 'node:os';

/**
 * @param {string} problem
 * @returns {never}
 */
function fail(problem) {
  console.error(`error: ${problem}`);
  process.exit(2);
}

function binary() {
  const name = `sim-mcp-${process.platform}-${process.arch}`;
  try {
    return createRequire(import.meta.url).resolve(`${name}/sim-mcp`);
  } catch {
    return fail(
      `the package ${name} is not installed. sim-mcp has binaries for macOS and for Linux with ` +
        'glibc, on x64 and arm64; there, install it again with its optional dependencies.',
    );
  }
}

// Replay commands begin with `argv0`, so it is the path by which the launcher was started.
const child = spawn(binary(), process.argv.slice(2), { argv0: process.argv[1], stdio: 'inherit' });
for (const signal of /** @type {const} */ (['SIGHUP', 'SIGINT', 'SIGTERM'])) {
  process.on(signal, () => child.kill(signal));
}
child.on('error', (error) => fail(`cannot start sim-mcp: ${error.message}`));
child.on('exit', (status, signal) => process.exit(signal ? 128 + constants.signals[signal] : status));
