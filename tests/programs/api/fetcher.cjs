// A server with a tool for each of two HTTP libraries.
const url = process.argv[2];
const tools = {
  fetch: async () => {
    const reply = await fetch(url, { signal: AbortSignal.timeout(5000) });
    if (!reply.ok) throw new Error(`status ${reply.status}`);
    return reply.text();
  },
  axios: async () => JSON.stringify((await require('axios').get(url, { timeout: 5000 })).data),
};
const listing = { inputSchema: { type: 'object' }, annotations: { readOnlyHint: true } };
const content = (text) => [{ type: 'text', text }];
const methods = {
  initialize: () => ({
    protocolVersion: '2025-11-25',
    capabilities: { tools: {} },
    serverInfo: { name: 'fetcher', version: '1' },
  }),
  'tools/list': () => ({ tools: Object.keys(tools).map((name) => ({ name, ...listing })) }),
  'tools/call': ({ name }) =>
    tools[name]().then(
      (text) => ({ content: content(text) }),
      (error) => ({ content: content(String(error)), isError: true }),
    ),
};
require('node:readline')
  .createInterface({ input: process.stdin })
  .on('line', async (line) => {
    const { id, method, params } = JSON.parse(line);
    if (id === undefined || method === undefined) return;
    const result = (await methods[method]?.(params)) ?? {};
    console.log(JSON.stringify({ jsonrpc: '2.0', id, result }));
  });
