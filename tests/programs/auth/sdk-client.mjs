// Logs in, and makes two calls at once with the TypeScript SDK.
import { auth } from '@modelcontextprotocol/sdk/client/auth.js';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { makeProvider } from './provider.mjs';

const [serverUrl, authProvider] = [new URL(process.argv[2]), makeProvider()];
await auth(authProvider, { serverUrl });
await auth(authProvider, { serverUrl, authorizationCode: await authProvider.code() });
const client = new Client({ name: 'client', version: '1' });
await client.connect(new StreamableHTTPClientTransport(serverUrl, { authProvider }));
await Promise.all(['a', 'b'].map((nonce) => client.callTool({ name: 'echo', arguments: { nonce } })));
await client.close();
authProvider.stop();
