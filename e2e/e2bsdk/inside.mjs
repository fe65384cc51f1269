// Commands, terminals, files and watches. It leaves a command and a watcher for reconnect.mjs, and prints how to find them.
import assert from 'node:assert/strict'
import { createHash, randomBytes } from 'node:crypto'
import { gzipSync } from 'node:zlib'
import * as e2b from 'e2b'
import * as older from 'e2b-older'
import { call, send } from './envd.mjs'
import { lasting, limit, patient, sh, step, until } from './support.mjs'

const box = await e2b.Sandbox.create(lasting)
const { commands, files, pty } = box
const background = { background: true, timeoutMs: 0 }
const digest = (data) => createHash('sha256').update(data).digest('hex')
const failure = (promise) => promise.then(() => assert.fail('it succeeded'), (error) => error)

await step('a command starts as a login of its user', async () => {
  assert.equal(await sh(box, 'mkdir sub; echo $PWD $HOME $USER'), '/home/user /home/user user')
  assert.equal(await sh(box, 'pwd', { cwd: '~/sub' }), '/home/user/sub')
  assert.equal(await sh(box, 'echo $PWD $LOGNAME $A', { user: 'root', envs: { A: 'b' } }), '/root root b')
  await assert.rejects(sh(box, 'true', { cwd: '/absent' }), e2b.InvalidArgumentError)
  await assert.rejects(sh(box, 'true', { user: 'stranger' }), e2b.AuthenticationError)
})

await step('each end of a command is told apart', async () => {
  const exited = await failure(sh(box, 'echo out; echo err >&2; exit 3'))
  assert.deepEqual([exited.exitCode, exited.stdout, exited.stderr, exited.error], [3, 'out\n', 'err\n', 'exit status 3'])
  assert.equal((await failure(sh(box, 'kill -TERM $$'))).exitCode, -1)
  const hog = await failure(sh(box, `python3 -c 'b"x" * (1 << 30)'`))
  assert.ok(hog instanceof e2b.CommandExitError)
  assert.match(hog.message, /killed because .*memory/)
  assert.match(hog.stderr, /killed because .*memory/)

  const late = await call(box, 'process.Process/Start', { process: { cmd: 'sleep', args: ['1000'] } }, { 'connect-timeout-ms': '50' })
  assert.equal(late.at(-1).error.code, 'deadline_exceeded')
  await assert.rejects(sh(box, `kill -0 ${late[0].event.start.pid}`), e2b.CommandExitError)
})

await step('input and output are whole, also after a reconnect', async () => {
  const data = randomBytes(600_000)
  const first = await commands.run('echo early; sha256sum | cut -c-64; head -c 2500000 /dev/zero', { ...background, stdin: true, cwd: '/tmp' })
  await until('the first line', () => first.stdout === 'early\n')
  const [listed] = (await commands.list()).filter(({ pid }) => pid === first.pid)
  assert.deepEqual([listed.cmd, listed.args[1], listed.cwd], ['/bin/bash', '-c', '/tmp'])
  await first.disconnect()
  const second = await commands.connect(first.pid, { timeoutMs: limit })
  await commands.sendStdin(first.pid, data.subarray(0, -5))
  const input = commands.streamInput(first.pid)
  await input.send(data.subarray(-5))
  await input.close()
  await commands.closeStdin(first.pid)
  const { stdout } = await second.wait()
  assert.deepEqual([stdout.slice(0, 64), stdout.length], [digest(data), 65 + 2500000])
  await assert.rejects(commands.sendStdin(first.pid, 'x'), e2b.NotFoundError)
})

await step('a kill ends the descendants', async () => {
  const parent = await commands.run('sleep 1000 & echo $!; wait', background)
  await until('the child', () => parent.stdout.endsWith('\n'))
  assert.deepEqual([await parent.kill(), await parent.kill()], [true, false])
  assert.equal((await failure(parent.wait())).exitCode, -1)
  await assert.rejects(sh(box, `kill -0 ${parent.stdout}`), e2b.CommandExitError)
})

await step('a terminal is resized', async () => {
  let screen = ''
  const shell = await pty.create({ cols: 80, rows: 24, timeoutMs: limit, onData: (data) => (screen += Buffer.from(data)) })
  await pty.resize(shell.pid, { cols: 101, rows: 31 })
  await pty.sendInput(shell.pid, Buffer.from('stty size; exit # typed-password\n'))
  await shell.wait()
  assert.match(screen, /31 101/)
})

await step('files are written with the rights of root, for the user', async () => {
  const text = 'é'.repeat(100_000)
  const written = await files.write([{ path: '/new/a', data: text }, { path: '~/d/b "c".txt', data: '' }], { metadata: { Task: 'one' } })
  assert.deepEqual(written.map(({ metadata }) => metadata), [{ task: 'one' }, { task: 'one' }])
  assert.equal(await files.read('/new/a', { gzip: true }), text)
  assert.equal((await files.write('/new/a', new Blob([text, '!']).stream(), { gzip: true })).metadata, undefined)
  assert.equal(await sh(box, 'stat -c %U /new /new/a; wc -c </new/a; ln -s ../../../new/a sub/link'), 'user\nuser\n200001')
  const link = await files.getInfo('sub/link')
  assert.deepEqual([link.type, link.symlinkTarget, link.mode, link.owner], ['symlink', '/new/a', 0o644, 'user'])

  assert.deepEqual([await files.makeDir('x/y'), await files.makeDir('x/y')], [true, false])
  assert.equal((await files.rename('/new', 'x/y/z')).path, '/home/user/x/y/z')
  assert.deepEqual((await files.list('x', { depth: 2 })).map(({ name }) => name), ['y', 'z'])
  await files.remove('x')
  await files.remove('x')
  assert.deepEqual([await files.exists('x'), await files.exists('/etc/passwd/x')], [false, false])
  await assert.rejects(files.read('x'), e2b.FileNotFoundError)
  await assert.rejects(files.write('sub', Buffer.alloc(4 << 20)), e2b.InvalidArgumentError)
  await assert.rejects(files.read('/etc/passwd', { user: 'stranger' }), e2b.AuthenticationError)
  await assert.rejects(files.write('/dev/shm/f', Buffer.alloc(2 << 20)), e2b.NotEnoughSpaceError)
})

await step('a signed URL opens one file, in one direction', async () => {
  const [up, down] = [await box.uploadUrl('page.html'), await box.downloadUrl('page.html', { useSignatureExpiration: 3600 })]
  assert.equal((await fetch(up, { method: 'POST', body: '<b>' })).status, 200)
  const page = await fetch(down)
  assert.deepEqual([await page.text(), page.headers.get('content-security-policy')], ['<b>', 'sandbox'])
  const late = await box.downloadUrl('page.html', { useSignatureExpiration: -10 })
  for (const [url, method] of [[up], [down, 'POST'], [late], [down.replace('page', 'other')], [`${down}&username=root`], [down.split('&')[0]]]) {
    assert.equal((await fetch(url, { method })).status, 401, url)
  }
})

await step('a request that is cut, too large or not JSON changes nothing', async () => {
  const post = async (path, headers, body) => (await send(box, path, headers, body)).status
  const form = { 'content-type': 'multipart/form-data; boundary=B' }
  assert.equal(await post('files', form, '--B\r\nContent-Disposition: form-data; name="file"; filename="page.html"\r\n\r\ncut'), 400)
  assert.equal(await post('files?path=page.html', { 'content-encoding': 'gzip' }, gzipSync(randomBytes(9000)).subarray(0, 5000)), 400)
  assert.equal(await files.read('page.html'), '<b>')
  assert.equal(await post('filesystem.Filesystem/Stat', { 'content-type': 'application/proto' }, ''), 501)
  assert.equal(await post('filesystem.Filesystem/Stat', { 'content-type': 'application/json' }, '{"path": 1}'), 400)
  const huge = await send(box, 'process.Process/Start', { 'content-type': 'application/connect+json' }, Buffer.from([0, 255, 255, 255, 255]))
  assert.match(await huge.text(), /invalid_argument.*more than 8/)
})

await step('a watch streams, and says when its time is up', async () => {
  const seen = []
  const watch = await files.watchDir('sub', (event) => seen.push(event), { recursive: true, includeEntry: true, timeoutMs: 0 })
  await files.makeDir('sub/below')
  await until('the directory', () => seen.length > 0)
  await files.write('sub/below/f', 'four')
  await until('the write', () => seen.some(({ type, name, entry }) => type === 'write' && name === 'below/f' && entry.size === 4))
  await watch.stop()
  await assert.rejects(files.watchDir('absent', () => {}), e2b.FileNotFoundError)
  assert.equal((await call(box, 'filesystem.Filesystem/WatchDir', { path: 'sub' }, { 'connect-timeout-ms': '50' })).at(-1).error.code, 'deadline_exceeded')
})

await step('the older SDK', async () => {
  const same = await older.Sandbox.connect(box.sandboxId, lasting)
  assert.equal(await sh(same, 'cat page.html'), await same.files.read('page.html'))
  await assert.rejects(same.files.getInfo('absent'), older.FileNotFoundError)
})

const left = await commands.run('read line; echo "got $line"; touch sub/after; exec sleep 1000', { ...background, ...patient, stdin: true })
await left.disconnect()
const { watcherId } = await call(box, 'filesystem.Filesystem/CreateWatcher', { path: 'sub' })
console.log(JSON.stringify({ id: box.sandboxId, pid: left.pid, watcherId }))
