import { once } from 'node:events';
import http from 'node:http';

/** A payment provider on loopback. POST /ACCOUNT charges it, once for each Idempotency-Key if one is sent. */
export async function startProvider() {
  const charges = [];
  const server = http.createServer((request, response) => {
    const account = request.url.slice(1);
    const key = request.headers['idempotency-key'];
    let charge = key && charges.find((earlier) => earlier.key === key);
    if (!charge) charges.push((charge = { id: charges.length + 1, account, key }));
    response.setHeader('Connection', 'close').end(JSON.stringify({ charge: charge.id }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    charges: (account) => charges.filter((charge) => charge.account === account).length,
    close: () => server.close(),
  };
}

export async function charge(url, account, key) {
  const headers = key ? { 'Idempotency-Key': key } : {};
  return (await fetch(`${url}/${account}`, { method: 'POST', headers })).json();
}
