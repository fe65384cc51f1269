// Goes on from the other two scripts after the supervisor was killed, and prints the id of a sandbox that timed out at work.
import assert from 'node:assert/strict'
import { Sandbox, SandboxNotFoundError, Template } from 'e2b'
import * as older from 'e2b-older'
import { getPort, lasting, patient, sh, step, until } from './support.mjs'

const [{ id, token, snapshot }, build] = process.argv.slice(2).map((text) => JSON.parse(text))

await step('a sandbox keeps its token and processes', async () => {
  const box = await Sandbox.connect(id, patient)
  assert.equal(box.envdAccessToken, token)
  assert.equal((await getPort(box, 8000, { 'x-access-token': token })).status, 200)
  assert.deepEqual((await box.getInfo()).lifecycle, { onTimeout: 'pause', autoResume: true })
  await box.kill(patient)
})

await step('the build that was cut short says so', async () => {
  await until('its end', async () => (await Template.getBuildStatus(build)).status === 'error')
  assert.match((await Template.getBuildStatus(build)).reason.message, /supervisor stopped/)
})

await step('a snapshot is a template', async () => {
  const box = await older.Sandbox.create(snapshot, lasting)
  assert.equal(await sh(box, 'cat src/b.txt'), 'two')
  assert.deepEqual([await Sandbox.deleteSnapshot(snapshot), await Sandbox.deleteSnapshot(snapshot)], [true, false])
  await box.kill(patient)
})

const box = await Sandbox.create('task__0123', { ...lasting, network: { allowPublicTraffic: true, maskRequestHost: 'app:${PORT}' } })

await step('a built template has its files and settings, and serves at once', async () => {
  assert.equal(JSON.parse((await getPort(box, 8000)).body).host, 'app:8000')
  assert.equal(await sh(box, 'pwd; cat built; greet; echo "$MODE"; stat -c %U . .hidden /srv'),
    '/task/work\nhello from builder\nhello from builder\na "$(b)"\nbuilder\nbuilder\nroot')
})

await step('a kill for memory says so', async () => {
  await assert.rejects(sh(box, 'tail /dev/zero'), /memory/)
})

await step('a timeout ends a sandbox, and says so', async () => {
  const work = await box.commands.run('sleep 10000', { background: true, timeoutMs: 0 })
  const cut = assert.rejects(work.wait())
  await box.setTimeout(1000, patient)
  await cut
  await until('the end', () => box.getInfo().then(() => false, (e) => e instanceof SandboxNotFoundError))
  await assert.rejects(sh(box, 'true'), /its timeout of 1s ran out/)
})

console.log(box.sandboxId)
