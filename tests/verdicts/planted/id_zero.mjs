// A request whose id is 0 or the empty string is taken for a notification.
import { lookup, serve } from '../kit/stdio.mjs';

await serve({ lookup }, { hasId: (message) => Boolean(message.id) });
