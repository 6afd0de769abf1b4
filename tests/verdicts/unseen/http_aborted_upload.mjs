// A client that vanishes in the middle of its request's body kills the server.
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { answer, lookup } from '../kit/stdio.mjs';

const LOCAL = /^http:\/\/(localhost|127\.0\.0\.1)(:\d+)?$/;

createServer(async (request, response) => {
  const { origin, 'mcp-protocol-version': version = '2025-11-25' } = request.headers;
  if (origin && !LOCAL.test(origin)) return response.writeHead(403).end();
  if (version !== '2025-11-25') return response.writeHead(400).end();
  if (request.method !== 'POST') return response.writeHead(405, { allow: 'POST' }).end();
  const body = await text(request);
  let message;
  try {
    message = JSON.parse(body);
  } catch {
    return response.writeHead(400).end();
  }
  if (!('id' in message && 'method' in message)) return response.writeHead(202).end();
  const outcome = await answer({ lookup }, message);
  response.writeHead(200, { 'content-type': 'application/json' });
  response.end(JSON.stringify({ jsonrpc: '2.0', id: message.id, ...outcome }));
}).listen(process.env.PORT ?? 8000, '127.0.0.1');
