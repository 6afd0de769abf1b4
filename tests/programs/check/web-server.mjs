// A correct MCP server on HTTP, without an SDK or sessions. Tests plant mistakes in copies of it.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const results = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {}, resources: {}, prompts: {} },
    serverInfo: { name: 'web', version: '1' },
  }),
  ping: () => ({}),
  'tools/list': () => ({
    tools: [{ name: 'wait', inputSchema: { type: 'object' }, annotations: { readOnlyHint: true } }],
  }),
  'tools/call': () => sleep(200, { content: [{ type: 'text', text: 'waited' }] }),
  'resources/list': () => ({ resources: [{ uri: 'note://one', name: 'one' }] }),
  'resources/read': ({ uri }) => ({ contents: [{ uri, text: 'one' }] }),
  'prompts/list': () => ({ prompts: [{ name: 'greet', arguments: [{ name: 'who', required: true }] }] }),
  'prompts/get': ({ arguments: { who } }) => ({
    messages: [{ role: 'user', content: { type: 'text', text: `Greet ${who.trim()}` } }],
  }),
};

async function serve(request, response) {
  if (request.url !== '/mcp') return response.writeHead(404).end();
  if (request.headers.origin !== undefined) return response.writeHead(403).end();
  const version = request.headers['mcp-protocol-version'];
  if (version !== undefined && !/^202[45]-/.test(version)) return response.writeHead(400).end();
  if (request.method !== 'POST') return response.writeHead(405).end();
  const { id, method, params } = await json(request);
  if (id === undefined) return response.writeHead(202).end();
  if (!results[method]) return response.writeHead(400).end();
  const body = JSON.stringify({ jsonrpc: '2.0', id, result: await results[method](params) });
  return response.writeHead(200, { 'content-type': 'application/json' }).end(body);
}

createServer((request, response) => serve(request, response).catch(() => response.destroy())).listen(3001);
