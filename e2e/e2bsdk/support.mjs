// What the scenario's scripts share.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import http from 'node:http'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'

export const api = new URL(process.env.E2B_API_URL)

// limit is sized for a loaded machine, where the SDK's own 60 s may be too little.
export const limit = 180_000
export const patient = { requestTimeoutMs: limit }
export const lasting = { ...patient, timeoutMs: 3_600_000 }

// A script that hangs must say where, and end.
let current = 'the start'
const watchdog = setTimeout(() => assert.fail(`no progress in "${current}"`), 2 * limit).unref()

export async function step(name, work) {
  const began = Date.now()
  current = name
  watchdog.refresh()
  await work()
  console.error(`ok: ${name} (${Date.now() - began} ms)`)
}

export async function until(what, check) {
  for (const deadline = Date.now() + limit; !(await check()); await sleep(50)) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${what}`)
  }
}

// sh returns the output of a command that must succeed.
export async function sh(box, command, options) {
  return (await box.commands.run(command, { timeoutMs: limit, ...options })).stdout.trim()
}

// toPort begins a request to the host name of a sandbox's port. It dials the supervisor, as wildcard DNS would have it do.
export function toPort(box, port, options = {}) {
  return http.request({ ...options, host: api.hostname, port: api.port, agent: false, headers: { host: box.getHost(port), ...options.headers } })
}

export async function getPort(box, port, headers, path = '/') {
  const [reply] = await once(toPort(box, port, { headers, path }).end(), 'response')
  return { status: reply.statusCode, body: await text(reply) }
}

// server answers a GET with the request's path and headers, and after an upgrade it echoes.
export const server = `
import http.server, json

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n")
            while data := self.rfile.read1():
                self.wfile.write(data)
            return
        body = json.dumps({"path": self.path, **{name.lower(): value for name, value in self.headers.items()}}).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
`
