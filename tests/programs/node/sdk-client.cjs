// Calls one tool with the official SDK's client, and prints the text of the result.
// Arguments: the tool, its arguments as JSON, and then a URL or a command.
const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
const { StdioClientTransport } = require('@modelcontextprotocol/sdk/client/stdio.js');
const { StreamableHTTPClientTransport } = require('@modelcontextprotocol/sdk/client/streamableHttp.js');

async function main([name, json, target, ...args]) {
  const transport = target.startsWith('http:')
    ? new StreamableHTTPClientTransport(new URL(target))
    : new StdioClientTransport({ command: target, args });
  const client = new Client({ name: 'sdk-client', version: '1' });
  await client.connect(transport);
  const result = await client.callTool({ name, arguments: JSON.parse(json) });
  console.log(result.content[0].text);
  await client.close();
}

main(process.argv.slice(2));
