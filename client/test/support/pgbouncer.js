import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmod, mkdtemp, rm, writeFile } from 'node:fs/promises';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** PgBouncer in transaction mode, handing out three server connections in turn. */
export async function startPgBouncer(target) {
  const url = new URL(target);
  const directory = await mkdtemp(join(tmpdir(), 'pgbouncer-'));
  await chmod(directory, 0o755);
  const port = await freePort();
  await writeFile(join(directory, 'users'), `"${url.username}" "${url.password}"\n`);
  await writeFile(
    join(directory, 'config'),
    `[databases]
    * = host=${url.hostname} port=${url.port}
    [pgbouncer]
    listen_addr = 127.0.0.1
    listen_port = ${port}
    unix_socket_dir =
    auth_type = scram-sha-256
    auth_file = ${directory}/users
    pool_mode = transaction
    default_pool_size = 3
    server_round_robin = 1`,
  );
  const user = process.getuid() === 0 ? ['--user=nobody'] : [];
  const child = spawn('pgbouncer', [...user, join(directory, 'config')]);
  await new Promise((resolve, reject) => {
    let log = '';
    child.stderr.on('data', (text) => (log += text).includes('process up') && resolve());
    child.on('error', reject).on('exit', () => reject(new Error(log)));
  }).finally(() => rm(directory, { recursive: true }));
  url.port = port;
  return { url: url.href, close: () => child.kill('SIGKILL') };
}
