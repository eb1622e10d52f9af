// Pays under a lease. Run as a program, it kills itself at the point that it is given.

import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { idempotency } from 'pg-idempotency';
import { pgAdapter } from 'pg-idempotency/pg';
import { charge } from './provider.js';

export async function pay(pool, providerUrl, op, reached = () => {}) {
  const outcome = await idempotency(pgAdapter(pool)).lease(
    op,
    async ({ key }) => {
      reached('leased');
      // Without retryUnknown the provider is not relied on to deduplicate.
      const made = await charge(providerUrl, op.scope, op.retryUnknown && key);
      reached('charged');
      return made;
    },
    {
      async ok(tx) {
        reached('finished');
        await tx.query('SELECT deposit($1, 1)', [op.scope]);
        reached('written');
      },
    },
  );
  reached('committed');
  return outcome;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const { databaseUrl, providerUrl, op, dieAt } = JSON.parse(process.argv[2]);
  const reached = (point) => point === dieAt && process.kill(process.pid, 'SIGKILL');
  const pool = new pg.Pool({ connectionString: databaseUrl }).on('connect', () =>
    reached('connected'),
  );
  await pay(pool, providerUrl, op, reached);
  await pool.end();
}
