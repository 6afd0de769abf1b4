// A stdio server on the official SDK, with pino's transport thread and the native better-sqlite3.
const { McpServer } = require('@modelcontextprotocol/sdk/server/mcp.js');
const { StdioServerTransport } = require('@modelcontextprotocol/sdk/server/stdio.js');
const Database = require('better-sqlite3');
const pino = require('pino');
const { z } = require('zod');

const log = pino(pino.transport({ target: 'pino/file', options: { destination: 'notes.log' } }));
const database = new Database('notes.db').exec('create table if not exists notes (text)');
const server = new McpServer({ name: 'notes', version: '1' });
const reply = (value) => ({ content: [{ type: 'text', text: JSON.stringify(value) }] });

server.registerTool('add_note', { inputSchema: { text: z.string() } }, ({ text }) => {
  log.info('adding a note');
  return reply({ id: database.prepare('insert into notes values (?)').run(text).lastInsertRowid });
});
server.registerTool('count_notes', { annotations: { readOnlyHint: true } }, () =>
  reply(database.prepare('select count(*) as notes from notes').get()),
);
server.connect(new StdioServerTransport());
