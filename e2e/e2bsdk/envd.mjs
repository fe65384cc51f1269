// Plain requests to a sandbox, for what the JavaScript SDK cannot send.
import { api } from './support.mjs'

export function send(box, path, headers, body) {
  return fetch(new URL(path, api), { method: 'POST', body, headers: { 'e2b-sandbox-id': box.sandboxId, 'x-access-token': box.envdAccessToken, ...headers } })
}

// call returns a unary call's reply, or all the messages of a stream.
export async function call(box, method, request, headers) {
  const json = Buffer.from(JSON.stringify(request))
  if (!/Start|WatchDir/.test(method)) {
    return (await send(box, method, { 'content-type': 'application/json' }, json)).json()
  }
  const head = Buffer.alloc(5)
  head.writeUInt32BE(json.length, 1)
  const reply = await send(box, method, { 'content-type': 'application/connect+json', ...headers }, Buffer.concat([head, json]))
  const messages = []
  for (let rest = Buffer.from(await reply.arrayBuffer()); rest.length > 0; ) {
    const end = 5 + rest.readUInt32BE(1)
    messages.push(JSON.parse(rest.subarray(5, end)))
    rest = rest.subarray(end)
  }
  return messages
}
