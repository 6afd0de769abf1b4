// A gateway that needs a key and a configuration file, starts slowly, and prefixes tool names.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const { port, upstream, startSeconds } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const PREFIX = 'work_';
const PASSED = /^(accept$|content-type$|last-event-id$|mcp-)/;

const passed = (headers) => Object.fromEntries([...headers].filter(([name]) => PASSED.test(name)));

function renamed(line) {
  const [, head, json] = /^(data: ?)?(\{.*)$/.exec(line) ?? [];
  if (!json) return line;
  const message = JSON.parse(json);
  for (const tool of message.result?.tools ?? []) tool.name = PREFIX + tool.name;
  return (head ?? '') + JSON.stringify(message);
}

async function forward(request, response) {
  console.error(`${request.method} with ${request.headers.authorization}`);
  if (request.headers.authorization !== `Bearer ${process.env.KEY}`) {
    return response.writeHead(401).end();
  }
  const gone = new AbortController();
  response.on('close', () => gone.abort());
  const body = (await text(request)).replace(`"name":"${PREFIX}`, '"name":"') || undefined;
  const headers = passed(Object.entries(request.headers));
  const reply = await fetch(upstream, { method: request.method, headers, body, signal: gone.signal });
  response.writeHead(reply.status, passed(reply.headers)).flushHeaders();
  let rest = '';
  for await (const chunk of reply.body?.pipeThrough(new TextDecoderStream()) ?? []) {
    const lines = (rest + chunk).split('\n');
    rest = lines.pop();
    for (const line of lines) response.write(`${renamed(line)}\n`);
  }
  response.end(renamed(rest));
}

await sleep(startSeconds * 1000);
createServer((request, response) => {
  forward(request, response).catch(() => response.destroy());
}).listen(port, '127.0.0.1');
