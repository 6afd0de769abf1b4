// A correct stdio server for Node. Each tool is read-only and takes one string, `text`.
import { setTimeout as sleep } from 'node:timers/promises';

const inputSchema = { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] };

/** Stands for a round trip to a database. */
export const query = (signal) => sleep(100, null, { signal });

/** A correct tool. */
export async function lookup(text, signal) {
  await query(signal);
  return `notes on ${text}`;
}

/** The `result` or `error` field of the response to a request. */
export async function answer(tools, { method, params }, signal) {
  switch (method) {
    case 'initialize': {
      const serverInfo = { name: 'notes', version: '1' };
      return { result: { protocolVersion: '2025-11-25', capabilities: { tools: {} }, serverInfo } };
    }
    case 'ping':
      return { result: {} };
    case 'tools/list': {
      const annotations = { readOnlyHint: true };
      const listed = Object.keys(tools).map((name) => ({ name, inputSchema, annotations }));
      return { result: { tools: listed } };
    }
    case 'tools/call':
      if (!Object.hasOwn(tools, params.name)) {
        return { error: { code: -32602, message: 'no such tool' } };
      }
      try {
        const text = await tools[params.name](params.arguments.text, signal);
        return { result: { content: [{ type: 'text', text }] } };
      } catch (error) {
        return { result: { content: [{ type: 'text', text: String(error) }], isError: true } };
      }
    default:
      return { error: { code: -32601, message: `no method ${method}` } };
  }
}

/** The lines of `stream`, without one that its writer did not finish. */
export async function* readLines(stream) {
  let rest = '';
  for await (const chunk of stream.setEncoding('utf8')) {
    const lines = (rest + chunk).split('\n');
    rest = lines.pop();
    yield* lines;
  }
}

export async function serve(tools, options = {}) {
  const { lines = readLines(process.stdin), hasId = (message) => 'id' in message } = options;
  const running = new Map();
  process.stdout.on('error', () => process.exit(0));
  for await (const line of lines) {
    const message = JSON.parse(line);
    if (message.method === 'notifications/cancelled') {
      running.get(message.params.requestId)?.abort();
    } else if (message.method && hasId(message)) {
      const { id } = message;
      const { signal } = running.set(id, new AbortController()).get(id);
      answer(tools, message, signal).then((outcome) => {
        running.delete(id);
        if (!signal.aborted) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...outcome }));
      });
    }
  }
}
