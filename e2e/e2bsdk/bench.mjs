// Prints the median nanoseconds of one shell command through the SDK, and through the native route with Node's own fetch.
import assert from 'node:assert/strict'
import { Sandbox } from 'e2b'

const [rounds, calls] = process.argv.slice(2).map(Number)
const box = await Sandbox.create({ timeoutMs: 3_600_000 })
const command = 'echo hi'

async function native(request) {
  const reply = await fetch(`${process.env.E2B_API_URL}/v1/sandboxes/${box.sandboxId}/exec`, {
    method: 'POST',
    headers: { authorization: `Bearer ${process.env.E2B_API_KEY.replace('e2b_', '')}`, 'content-type': 'application/json' },
    body: JSON.stringify({ user: 'user', cwd: '/home/user', ...request }),
  })
  return reply.json()
}

const ways = {
  sdk: () => box.commands.run(command),
  // This is what the SDK asks for. Native shell text skips the login shell's startup files.
  native: () => native({ argv: ['/bin/bash', '-l', '-c', command] }),
  script: () => native({ script: command }),
}

// The ways take turns, so that drift of the machine falls on all alike. The first round only warms up.
const times = Object.fromEntries(Object.keys(ways).map((name) => [name, []]))
for (let round = 0; round <= rounds; round++) {
  for (const [name, run] of Object.entries(ways)) {
    for (let i = 0; i < calls; i++) {
      const began = process.hrtime.bigint()
      const { stdout } = await run()
      if (round > 0) times[name].push(Number(process.hrtime.bigint() - began))
      assert.equal(stdout, 'hi\n')
    }
  }
}
await box.kill()
const median = (list) => list.sort((a, b) => a - b)[list.length >> 1]
console.log(JSON.stringify(Object.fromEntries(Object.entries(times).map(([name, list]) => [name, median(list)]))))
