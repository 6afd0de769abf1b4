// Keeps OAuth state in memory, and logs in by opening the browser and listening on loopback.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';

const REDIRECT = 'http://127.0.0.1:8976/callback';

export function makeProvider() {
  const kept = {};
  const callback = createServer((request, response) => {
    response.setHeader('connection', 'close').end('You may close this tab.');
    callback.emit('code', new URL(request.url, REDIRECT).searchParams.get('code'));
  });
  callback.listen(8976, '127.0.0.1');
  return {
    redirectUrl: REDIRECT,
    clientMetadata: { redirect_uris: [REDIRECT], token_endpoint_auth_method: 'none' },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => void (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => void (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
    invalidateCredentials: () => void delete kept.tokens,
    redirectToAuthorization: (url) => void spawn(process.env.BROWSER, [url.href], { stdio: 'ignore' }),
    code: async () => (await once(callback, 'code'))[0],
    stop: () => callback.close(),
  };
}
