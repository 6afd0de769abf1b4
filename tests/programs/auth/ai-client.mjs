// Logs in, and connects twice with the AI SDK, as an application does for each of its requests.
import { auth, createMCPClient } from '@ai-sdk/mcp';
import { makeProvider } from './provider.mjs';

const [serverUrl, authProvider] = [process.argv[2], makeProvider()];
await auth(authProvider, { serverUrl });
await auth(authProvider, { serverUrl, authorizationCode: await authProvider.code() });
for (const nonce of ['a', 'b']) {
  const client = await createMCPClient({ transport: { type: 'http', url: serverUrl, authProvider } });
  await (await client.tools()).echo.execute({ nonce }, {});
  await client.close();
}
authProvider.stop();
