// Who is calling: the frames of the program, without Node's and the shim's.
'use strict';

const nodeModule = require('node:module');
const { sep } = require('node:path');
const { fileURLToPath } = require('node:url');

const MOST_FRAMES = 32;
/** Room for the frames of Node and the shim above the program's. */
const FRAMES_CAPTURED = MOST_FRAMES + 16;

/** @returns {NodeJS.CallSite[]} Innermost first, without the shim's and those that have no file. */
function capture() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Error.prepareStackTrace = (_, frames) => frames;
  Error.stackTraceLimit = FRAMES_CAPTURED;
  const frames = /** @type {NodeJS.CallSite[]} */ (/** @type {unknown} */ (new Error().stack));
  Error.prepareStackTrace = prepareStackTrace;
  Error.stackTraceLimit = stackTraceLimit;
  return frames.filter((frame) => fileOf(frame) !== '' && !fileOf(frame).startsWith(__dirname + sep));
}

/** @param {NodeJS.CallSite} frame */
function fileOf(frame) {
  return frame.getFileName() ?? '';
}

/** @param {NodeJS.CallSite} frame */
function isProgram(frame) {
  return !fileOf(frame).startsWith('node:');
}

/** @type {Map<string, string | undefined> | undefined} What the program has made of each frame. */
let mapped;

/** For a test runner that compiles the tests, and has its source maps in `Error.prepareStackTrace`. */
function useProgramsSourceMaps() {
  mapped = new Map();
}

/** @param {NodeJS.CallSite} frame */
function placeByProgram(frame) {
  if (mapped === undefined || fileOf(frame).includes('/node_modules/')) return undefined;
  const key = `${fileOf(frame)}:${frame.getLineNumber()}:${frame.getColumnNumber()}`;
  if (!mapped.has(key)) {
    const text = String(Error.prepareStackTrace?.(new Error(), [frame]));
    mapped.set(key, /(?:\(|at )(\/.*:\d+):\d+\)?$/.exec(text)?.[1]);
  }
  return mapped.get(key);
}

/**
 * `file:line`, in the original source if Node holds a source map.
 * @param {NodeJS.CallSite} frame
 */
function place(frame) {
  let file = fileOf(frame);
  let line = frame.getLineNumber() ?? 1;
  const map = process.sourceMapsEnabled ? nodeModule.findSourceMap(file) : undefined;
  const entry = map?.findEntry(line - 1, (frame.getColumnNumber() ?? 1) - 1);
  if (entry !== undefined && 'originalSource' in entry) {
    file = entry.originalSource;
    line = entry.originalLine + 1;
  }
  return `${file.startsWith('file:///') ? fileURLToPath(file) : file}:${line}`;
}

/**
 * The places of the program's frames.
 * @param {NodeJS.CallSite[]} frames
 */
function places(frames) {
  return frames.filter(isProgram).slice(0, MOST_FRAMES).map((frame) => placeByProgram(frame) ?? place(frame));
}

/** Whether the caller is a hook that compiles a module for Node's loader, rather than a module's own code. */
function isInLoaderHook() {
  const frame = capture().find((candidate) => fileOf(candidate).startsWith('node:internal/modules/'));
  if (frame === undefined) return false;
  return fileOf(frame).endsWith('/customization_hooks') || frame.getMethodName() === 'load';
}

/** Whether the caller is Node's loader, fetching the source of a module. */
function isReadingModule() {
  return capture().some((frame) => fileOf(frame) === 'node:internal/modules/esm/load');
}

module.exports = { capture, fileOf, isInLoaderHook, isProgram, isReadingModule, places, useProgramsSourceMaps };
