// Uses a sandbox of the template "base", and prints the id of it and of a snapshot.
// The argument names a native snapshot that mounts a path of the host.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import * as e2b from 'e2b'
import * as older from 'e2b-older'
import { api, getPort, lasting, limit, patient, server, sh, step, toPort, until } from './support.mjs'

const { Sandbox } = e2b
const [mounting] = process.argv.slice(2)
const metadata = { task: 'a b&c=d%', 'bulkhead.own': 'kept' }
const options = { ...lasting, metadata, envs: { API_SECRET: 'hunter2-value' }, idempotencyKey: 'first', lifecycle: { onTimeout: 'pause', autoResume: true } }
const [box, retried] = await Promise.all([Sandbox.create(options), Sandbox.create(options)])
let fork, snapshot

await step('a retry gets the same sandbox', async () => {
  assert.equal(retried.sandboxId, box.sandboxId)
  assert.equal(box.getHost(80), `80-${box.sandboxId}.localhost:${api.port}`)
})

await step('commands', async () => {
  assert.equal(await sh(box, 'whoami; pwd; echo $API_SECRET; sudo -n whoami'), 'user\n/home/user\nhunter2-value\nroot')
  assert.equal(await sh(box, 'echo $PATH', { user: 'root', envs: { PATH: '/own:/usr/bin:/bin' } }), '/own:/usr/bin:/bin')
  await assert.rejects(sh(box, 'echo no >&2; exit 3'), (e) => e instanceof e2b.CommandExitError && e.exitCode === 3 && e.stderr === 'no\n')
  await assert.rejects(sh(box, 'sleep 1000', { timeoutMs: 200 }), e2b.TimeoutError)
  await assert.rejects(sh(box, 'true', { user: 'nobody-here' }), e2b.AuthenticationError)

  const cat = await box.commands.run('cat', { background: true, stdin: true, timeoutMs: 0 })
  assert.ok((await box.commands.list()).some((p) => p.pid === cat.pid))
  await box.commands.sendStdin(cat.pid, 'typed')
  await box.commands.closeStdin(cat.pid)
  assert.equal((await cat.wait()).stdout, 'typed')

  let screen = ''
  const terminal = await box.pty.create({ cols: 80, rows: 24, timeoutMs: 0, onData: (data) => (screen += Buffer.from(data)) })
  await box.pty.resize(terminal.pid, { cols: 123, rows: 45 })
  await box.pty.sendInput(terminal.pid, Buffer.from('stty size; exit\n'))
  await terminal.wait()
  assert.match(screen, /45 123/)
})

await step('files', async () => {
  await box.files.write([{ path: 'src/a.txt', data: 'one' }, { path: '/srv/server.py', data: server }])
  const events = []
  const watch = await box.files.watchDir('src', (event) => events.push(event.name), { timeoutMs: 0 })
  await box.files.rename('src/a.txt', 'src/b.txt')
  await until('a watch event', () => events.includes('b.txt'))
  await watch.stop()
  assert.deepEqual((await box.files.list('src')).map((f) => [f.path, f.owner]), [['/home/user/src/b.txt', 'user']])
  assert.equal(await (await fetch(await box.downloadUrl('src/b.txt'))).text(), 'one')
  await assert.rejects(box.files.read('src/a.txt'), e2b.FileNotFoundError)
})

await step('the network', async () => {
  const reaches = async () => (await sh(box, 'curl --silent --fail http://service/ || echo refused')) === 'served'
  assert.equal(await reaches(), true)
  await box.updateNetwork({ denyOut: ['0.0.0.0/0'] }, patient)
  assert.equal(await reaches(), false)
  await box.updateNetwork({ denyOut: ['127.0.0.0/8'] }, patient)
  assert.equal(await reaches(), true, "a mapping in the supervisor's defaults is no address that the sandbox dials")
})

const withToken = { 'e2b-traffic-access-token': box.trafficAccessToken }

await step('ports', async () => {
  assert.equal((await getPort(box, 8000, withToken)).status, 502)
  await box.commands.run('python3 /srv/server.py', { background: true, timeoutMs: 0 }).then((handle) => handle.disconnect())
  await until('the server', async () => (await getPort(box, 8000, withToken)).status === 200)
  const seen = JSON.parse((await getPort(box, 8000, withToken, '/v1/sandboxes?a=b;c')).body)
  assert.deepEqual([seen.path, seen.host, seen['e2b-traffic-access-token']], ['/v1/sandboxes?a=b;c', box.getHost(8000), undefined])
  assert.equal((await getPort(box, 8000)).status, 403)

  const upgrade = toPort(box, 8000, { headers: { ...withToken, connection: 'Upgrade', upgrade: 'websocket' } })
  const [, socket] = await once(upgrade.end(), 'upgrade')
  socket.write('there and back')
  let echoed = ''
  for await (const data of socket) if ((echoed += data).length >= 14) break
  assert.equal(echoed, 'there and back')
})

await step('a timeout pauses, and a request resumes', async () => {
  await box.setTimeout(1000, patient)
  await until('the pause', async () => (await box.getInfo()).state === 'paused')
  assert.equal(await box.pause(patient), false)
  assert.equal((await getPort(box, 8000)).status, 403)
  assert.equal((await box.getInfo()).state, 'paused', 'a request without the token must not resume it')
  assert.equal((await getPort(box, 8000, withToken)).status, 200)
  assert.ok((await box.getInfo()).endAt > Date.now() + 1_000_000)
})

await step('forks and snapshots', async () => {
  ;[fork] = await box.fork(lasting)
  assert.equal(await sh(fork, 'cat src/b.txt; echo " $API_SECRET"; echo two > src/b.txt'), 'one hunter2-value')
  assert.equal(await box.files.read('src/b.txt'), 'one')
  snapshot = (await fork.createSnapshot({ ...patient, name: 'prepared' })).snapshotId
  assert.deepEqual((await fork.listSnapshots().nextItems()).map((s) => s.snapshotId), [snapshot])
  assert.deepEqual(await box.listSnapshots().nextItems(), [])
})

await step('lists, in both generations', async () => {
  await fork.pause({ ...patient, keepMemory: false })
  assert.equal(await fork.isRunning(), false)
  for (const sdk of [e2b, older]) {
    const pages = async (options) => {
      const [list, ids] = [sdk.Sandbox.list(options), []]
      while (list.hasNext) ids.push((await list.nextItems()).map((s) => s.sandboxId))
      return ids
    }
    assert.deepEqual(await pages({ query: { metadata }, limit: 1 }), [[fork.sandboxId], [box.sandboxId]])
    assert.deepEqual(await pages({ query: { state: ['running'] } }), [[box.sandboxId]])
    assert.deepEqual(await pages({ query: { metadata: { task: 'a b' } } }), [[]])
  }
  const again = await older.Sandbox.connect(fork.sandboxId, lasting)
  assert.equal(await sh(again, 'cat src/b.txt'), 'two')
  await until('a sample', async () => (await box.getMetrics()).some((m) => m.memUsed > 0 && m.memTotal === 2 ** 31))
})

await step('access', async () => {
  await assert.rejects(Sandbox.getInfo(box.sandboxId, { apiKey: box.envdAccessToken }), e2b.AuthenticationError)
  const health = (id, token) => fetch(new URL('/health', api), { headers: { 'e2b-sandbox-id': id, 'x-access-token': token } }).then((r) => r.status)
  assert.equal(await health(box.sandboxId, box.envdAccessToken), 204)
  for (const token of ['', fork.envdAccessToken, box.trafficAccessToken, process.env.E2B_API_KEY]) {
    assert.equal(await health(box.sandboxId, token), 401)
  }
  assert.equal((await getPort(box, 8000, { 'e2b-traffic-access-token': fork.trafficAccessToken })).status, 403)

  const readOnly = { apiKey: process.env.READ_ONLY_KEY }
  const shown = await (await fetch(new URL(`/sandboxes/${box.sandboxId}`, api), { headers: { 'x-api-key': readOnly.apiKey } })).json()
  assert.deepEqual([shown.state, shown.envdAccessToken, shown.trafficAccessToken], ['running', undefined, undefined])
  for (const change of ['connect', 'kill', 'pause', 'fork', 'createSnapshot']) {
    await assert.rejects(Sandbox[change](box.sandboxId, readOnly), /403.*read-only/, change)
  }
  await assert.rejects(Sandbox.create(readOnly), /403.*read-only/)
  await assert.rejects(Sandbox.deleteSnapshot(snapshot, readOnly), /403.*read-only/)
  await assert.rejects(Sandbox.create(mounting), /403.*mounts a path of the host/)
})

await step('refusals name the feature', async () => {
  for (const [options, message] of [
    [{ volumeMounts: { '/data': 'data' } }, /400.*volumes/],
    [{ network: { egressProxy: { address: '127.0.0.1:1' } } }, /400.*egressProxy/],
    [{ network: { rules: { 'example.com': [{ transform: { headers: { a: 'b' } } }] } } }, /400.*network\.rules/],
    [{ network: { allowOut: ['db:80=127.0.0.1:1'] } }, /400.*allowOut/],
    [{ mcp: {} }, /400.*MCP gateway/],
  ]) {
    await assert.rejects(Sandbox.create(options), message)
  }
  await assert.rejects(Sandbox.create('127.0.0.1:1/absent', { requestTimeoutMs: limit }), /taken for an image/)
})

await step('a killed sandbox is not found', async () => {
  assert.deepEqual([await fork.kill(patient), await fork.kill(patient), await fork.isRunning()], [true, false, false])
  await assert.rejects(Sandbox.connect(fork.sandboxId), e2b.SandboxNotFoundError)
})

console.log(JSON.stringify({ id: box.sandboxId, token: box.envdAccessToken, snapshot }))
