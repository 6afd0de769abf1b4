// A stdio server whose tools run in a worker thread.
const { writeFileSync } = require('node:fs');
const { createInterface } = require('node:readline');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');

const tool = (name, readOnlyHint) => ({ name, inputSchema: { type: 'object' }, annotations: { readOnlyHint } });
const tools = [tool('greet', true), tool('save', false)];

function answer({ method, params }) {
  if (method === 'initialize') {
    const serverInfo = { name: 'worker', version: '1' };
    return { result: { protocolVersion: '2025-11-25', capabilities: { tools: {} }, serverInfo } };
  }
  if (method === 'ping') return { result: {} };
  if (method === 'tools/list') return { result: { tools } };
  if (method !== 'tools/call') return { error: { code: -32601, message: 'no such method' } };
  if (!tools.some(({ name }) => name === params?.name)) return { error: { code: -32602, message: 'no such tool' } };
  if (params.name === 'save') writeFileSync('note.txt', 'saved');
  return { result: { content: [{ type: 'text', text: 'done' }] } };
}

if (isMainThread) {
  const worker = new Worker(__filename).on('message', (reply) => console.log(JSON.stringify(reply)));
  createInterface({ input: process.stdin })
    .on('line', (line) => worker.postMessage(JSON.parse(line)))
    .on('close', () => worker.terminate());
} else {
  parentPort.on('message', (request) => {
    if ('id' in request) parentPort.postMessage({ jsonrpc: '2.0', id: request.id, ...answer(request) });
  });
}
