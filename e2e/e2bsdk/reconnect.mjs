// What inside.mjs left is found again under a new supervisor.
import assert from 'node:assert/strict'
import * as e2b from 'e2b'
import { call } from './envd.mjs'
import { lasting, step, until } from './support.mjs'

const { id, pid, watcherId } = JSON.parse(process.argv[2])
const box = await e2b.Sandbox.connect(id, lasting)
const command = await box.commands.connect(pid, { timeoutMs: 0 })

await step('the command and the watcher go on', async () => {
  await command.sendStdin('more\n')
  await until('the answer', () => command.stdout === 'got more\n')
  const poll = () => call(box, 'filesystem.Filesystem/GetWatcherEvents', { watcherId })
  await until('the event', async () => (await poll()).events.some(({ name, type }) => name === 'after' && type === 'EVENT_TYPE_CREATE'))
  await call(box, 'filesystem.Filesystem/RemoveWatcher', { watcherId })
  assert.equal((await poll()).code, 'not_found')
})

await step('a kill of the sandbox is blamed for a broken stream', async () => {
  await box.kill()
  await assert.rejects(command.wait(), e2b.SandboxNotRunningError)
})
