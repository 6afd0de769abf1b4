// An ordinary server on Node.
import { lookup, serve } from '../kit/stdio.mjs';

await serve({ lookup });
