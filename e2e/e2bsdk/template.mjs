// Builds templates, and prints the id of a build that it leaves running.
import assert from 'node:assert/strict'
import fs from 'node:fs'
import { BuildError, Template, waitForPort } from 'e2b'
import { patient, server, step, until } from './support.mjs'

fs.mkdirSync('context/task/bin', { recursive: true })
fs.writeFileSync('context/task/bin/greet', '#!/bin/sh\necho "hello from $(whoami)"\n', { mode: 0o755 })
fs.writeFileSync('context/task/.hidden', 'dot')
fs.writeFileSync('context/server.py', server)
const base = () => Template({ fileContextPath: 'context' }).fromBaseImage()
const options = { ...patient, cpuCount: 1, memoryMB: 128 }

await step('two builds of one name share the work', async () => {
  const build = async () => {
    const log = []
    const template = base()
      .setUser('builder')
      .setWorkdir('/task/work')
      .copy('task', '.')
      .copy('server.py', '/srv/')
      .setEnvs({ PATH: '/task/work/bin:$PATH', MODE: 'a "$(b)"' })
      .runCmd('greet | tee built')
      .setStartCmd('python3 /srv/server.py', waitForPort(8000))
    await Template.build(template, 'task__0123', { ...options, onBuildLogs: (entry) => log.push(entry.message) })
    return log.includes('hello from builder')
  }
  assert.equal(await Template.exists('task__0123'), false)
  assert.deepEqual((await Promise.all([build(), build()])).sort(), [false, true])
  assert.equal(await Template.exists('task__0123'), true)
})

await step('a failure names its step', async () => {
  const failing = base().runCmd('true').runCmd('echo no such package; exit 7')
  await assert.rejects(Template.build(failing, 'broken', options), (e) => {
    assert.match(e.message, /step 2, RUN echo.*status 7: no such package/)
    return e instanceof BuildError
  })
  assert.equal(await Template.exists('broken'), false)
})

await step('a template does not exist until its start command is ready', async () => {
  const build = await Template.buildInBackground(base().setStartCmd('sleep 10000', 'sleep 10000'), 'endless', options)
  await until('the start', async () => (await Template.getBuildStatus(build)).logEntries.some((entry) => /start command/.test(entry.message)))
  assert.equal(await Template.exists('endless'), false)
  console.log(JSON.stringify(build))
})
