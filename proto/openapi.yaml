# Generated from the proto package by `go generate ./internal/openapi`. DO NOT EDIT.
openapi: 3.0.3
info:
  title: Bulkhead
  version: "1"
  description: |
    An agent serves its routes under /v1. A supervisor serves its own there, and each
    agent's under /v1/sandboxes/{sandbox}. Both listen on unix sockets, and on TCP with a token.

    A list is an array, but logs, exports and what is followed have one object per line; skip blank
    lines. A time is RFC 3339, a duration is whole milliseconds, and a size is bytes. A status of
    400 or more carries an ErrorReply. A command that ran and failed is a result, not an error.

    A later release may add routes, fields and enum values, so ignore those that you do not
    know. A request with an unknown field or parameter is refused. X-Request-Id, sent or made
    up, is echoed, and ties a request to its history entry, log lines and events.
security: [{}, {token: []}]
paths:
  /v1/keepalive:
    post:
      operationId: keep_alive
      tags: [supervisor]
      summary: Restart the orphan timeout of sandboxes.
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/KeepAliveRequest'}
      responses:
        "204":
          description: No Content
        default:
          $ref: '#/components/responses/Error'
  /v1/pools:
    post:
      operationId: create_pool
      tags: [supervisor]
      summary: Create a pool, which then fills in the background.
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/PoolRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Pool'}
        default:
          $ref: '#/components/responses/Error'
    get:
      operationId: list_pools
      tags: [supervisor]
      summary: List pools.
      x-read-only: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Pool'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/pools/{pool}:
    get:
      operationId: get_pool
      tags: [supervisor]
      summary: Get a pool, by name or id.
      x-read-only: true
      parameters:
        - name: pool
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Pool'}
        default:
          $ref: '#/components/responses/Error'
    delete:
      operationId: delete_pool
      tags: [supervisor]
      summary: Delete a pool and the sandboxes that wait in it. Those that were taken stay.
      parameters:
        - name: pool
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Pool'}
        default:
          $ref: '#/components/responses/Error'
  /v1/pools/{pool}/take:
    post:
      operationId: take_from_pool
      tags: [supervisor]
      summary: Take a running sandbox that no other caller gets. An empty pool creates one.
      parameters:
        - name: pool
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/TakeRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Sandbox'}
        default:
          $ref: '#/components/responses/Error'
  /v1/report:
    get:
      operationId: report
      tags: [supervisor]
      summary: Say whose fault the failures of many sandboxes were, deleted ones included.
      x-read-only: true
      parameters:
        - name: label
          in: query
          description: Labels are KEY or KEY=VALUE, and all must match.
          schema: {type: array, items: {type: string}}
        - name: since
          in: query
          description: Since leaves out the sandboxes that were deleted before it, and Until those that were created after it.
          schema: {type: string, format: date-time}
        - name: until
          in: query
          schema: {type: string, format: date-time}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Report'}
        default:
          $ref: '#/components/responses/Error'
  /v1/report.csv:
    get:
      operationId: report_csv
      tags: [supervisor]
      summary: Get a report's rows for a spreadsheet. No cell is a formula.
      x-read-only: true
      parameters:
        - name: label
          in: query
          description: Labels are KEY or KEY=VALUE, and all must match.
          schema: {type: array, items: {type: string}}
        - name: since
          in: query
          description: Since leaves out the sandboxes that were deleted before it, and Until those that were created after it.
          schema: {type: string, format: date-time}
        - name: until
          in: query
          schema: {type: string, format: date-time}
      responses:
        "200":
          description: OK
          content:
            text/csv:
              schema: {type: string, format: binary}
        default:
          $ref: '#/components/responses/Error'
  /v1/report.html:
    get:
      operationId: report_page
      tags: [supervisor]
      summary: Get a report as one page that needs no network.
      x-read-only: true
      parameters:
        - name: label
          in: query
          description: Labels are KEY or KEY=VALUE, and all must match.
          schema: {type: array, items: {type: string}}
        - name: since
          in: query
          description: Since leaves out the sandboxes that were deleted before it, and Until those that were created after it.
          schema: {type: string, format: date-time}
        - name: until
          in: query
          schema: {type: string, format: date-time}
      responses:
        "200":
          description: OK
          content:
            text/html:
              schema: {type: string, format: binary}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/diagnosis.html:
    get:
      operationId: diagnosis_page
      tags: [supervisor]
      summary: Get a diagnosis, with charts, as one page that needs no network.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: at
          in: query
          description: At asks what explains a failure at this time. A whole minute or second stands for all of it.
          schema: {type: string, format: date-time}
      responses:
        "200":
          description: OK
          content:
            text/html:
              schema: {type: string, format: binary}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/health:
    get:
      operationId: health
      tags: [supervisor]
      summary: Probe the agent. An agent serves this at /v1/health.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/AgentHealth'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/resources:
    get:
      operationId: resources
      tags: [supervisor]
      summary: Read memory, PID, CPU and disk figures.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Resources'}
        default:
          $ref: '#/components/responses/Error'
  /v1/resources:
    get:
      operationId: agent_resources
      tags: [agent]
      summary: Read memory, PID, CPU and disk figures.
      x-read-only: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Resources'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/processes:
    get:
      operationId: list_processes
      tags: [supervisor]
      summary: List processes, each with the command that it belongs to.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Process'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/processes:
    get:
      operationId: agent_list_processes
      tags: [agent]
      summary: List processes, each with the command that it belongs to.
      x-read-only: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Process'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/journal:
    get:
      operationId: read_journal
      tags: [supervisor]
      summary: Read the agent's log records from a position.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: boot
          in: query
          schema: {type: string}
        - name: after
          in: query
          schema: {type: integer, format: int64}
        - name: follow
          in: query
          description: Follow keeps the reply open for new records.
          schema: {type: boolean}
      responses:
        "200":
          description: OK
          content:
            application/x-ndjson:
              schema: {$ref: '#/components/schemas/LogRecord'}
        default:
          $ref: '#/components/responses/Error'
  /v1/journal:
    get:
      operationId: agent_read_journal
      tags: [agent]
      summary: Read the agent's log records from a position.
      x-read-only: true
      parameters:
        - name: boot
          in: query
          schema: {type: string}
        - name: after
          in: query
          schema: {type: integer, format: int64}
        - name: follow
          in: query
          description: Follow keeps the reply open for new records.
          schema: {type: boolean}
      responses:
        "200":
          description: OK
          content:
            application/x-ndjson:
              schema: {$ref: '#/components/schemas/LogRecord'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/exec:
    post:
      operationId: exec
      tags: [supervisor]
      summary: Run a command and return its result, with the output capped.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ExecRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Result'}
        default:
          $ref: '#/components/responses/Error'
  /v1/exec:
    post:
      operationId: agent_exec
      tags: [agent]
      summary: Run a command and return its result, with the output capped.
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ExecRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Result'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/exec/stream:
    get:
      operationId: exec_stream
      tags: [supervisor]
      summary: Run a command over a WebSocket, with all its output. Open with a Control of type start. A binary message is a byte (0 stdin, 1 stdout, 2 stderr) and up to 256 KiB of data; a text message is a Control. The server sends started, then data and gaps, and last a result or an error.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      responses:
        "101":
          description: Switching Protocols
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Control'}
        default:
          $ref: '#/components/responses/Error'
  /v1/exec/stream:
    get:
      operationId: agent_exec_stream
      tags: [agent]
      summary: Run a command over a WebSocket, with all its output. Open with a Control of type start. A binary message is a byte (0 stdin, 1 stdout, 2 stderr) and up to 256 KiB of data; a text message is a Control. The server sends started, then data and gaps, and last a result or an error.
      responses:
        "101":
          description: Switching Protocols
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Control'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/commands:
    post:
      operationId: start_command
      tags: [supervisor]
      summary: Start a command in the background.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ExecRequest'}
      responses:
        "202":
          description: Accepted
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Command'}
        default:
          $ref: '#/components/responses/Error'
    get:
      operationId: list_commands
      tags: [supervisor]
      summary: List commands that run or ended recently.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: running
          in: query
          description: Running leaves out those that are queued or have ended.
          schema: {type: boolean}
        - name: pid
          in: query
          schema: {type: integer}
        - name: tag
          in: query
          schema: {type: string}
        - name: invocation
          in: query
          description: Invocation asks for what each command was started with. A read-only token may not.
          schema: {type: boolean}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Command'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/commands:
    post:
      operationId: agent_start_command
      tags: [agent]
      summary: Start a command in the background.
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ExecRequest'}
      responses:
        "202":
          description: Accepted
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Command'}
        default:
          $ref: '#/components/responses/Error'
    get:
      operationId: agent_list_commands
      tags: [agent]
      summary: List commands that run or ended recently.
      x-read-only: true
      parameters:
        - name: running
          in: query
          description: Running leaves out those that are queued or have ended.
          schema: {type: boolean}
        - name: pid
          in: query
          schema: {type: integer}
        - name: tag
          in: query
          schema: {type: string}
        - name: invocation
          in: query
          description: Invocation asks for what each command was started with. A read-only token may not.
          schema: {type: boolean}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Command'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/commands/{id}:
    get:
      operationId: get_command
      tags: [supervisor]
      summary: Get a command, or wait for its end.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: id
          in: path
          required: true
          schema: {type: string}
        - name: wait_ms
          in: query
          description: Wait is the longest to hold it. Zero replies at once.
          schema: {type: integer, format: int64}
        - name: encoding
          in: query
          description: Encoding is that of the result's output. The default is the request's.
          schema: {$ref: '#/components/schemas/Encoding'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Command'}
        default:
          $ref: '#/components/responses/Error'
  /v1/commands/{id}:
    get:
      operationId: agent_get_command
      tags: [agent]
      summary: Get a command, or wait for its end.
      x-read-only: true
      parameters:
        - name: id
          in: path
          required: true
          schema: {type: string}
        - name: wait_ms
          in: query
          description: Wait is the longest to hold it. Zero replies at once.
          schema: {type: integer, format: int64}
        - name: encoding
          in: query
          description: Encoding is that of the result's output. The default is the request's.
          schema: {$ref: '#/components/schemas/Encoding'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Command'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/commands/{id}/attach:
    get:
      operationId: attach_command
      tags: [supervisor]
      summary: Follow a command's output from byte offsets, over a WebSocket. A binary message is a byte (0 stdin, 1 stdout, 2 stderr) and up to 256 KiB of data; a text message is a Control. The server sends started, then data and gaps, and last a result or an error.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: id
          in: path
          required: true
          schema: {type: string}
        - name: stdout_offset
          in: query
          schema: {type: integer, format: int64}
        - name: stderr_offset
          in: query
          schema: {type: integer, format: int64}
        - name: live
          in: query
          description: Live starts at the present end of both streams instead. The reader gets every later byte, and the command waits for it.
          schema: {type: boolean}
      responses:
        "101":
          description: Switching Protocols
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Control'}
        default:
          $ref: '#/components/responses/Error'
  /v1/commands/{id}/attach:
    get:
      operationId: agent_attach_command
      tags: [agent]
      summary: Follow a command's output from byte offsets, over a WebSocket. A binary message is a byte (0 stdin, 1 stdout, 2 stderr) and up to 256 KiB of data; a text message is a Control. The server sends started, then data and gaps, and last a result or an error.
      parameters:
        - name: id
          in: path
          required: true
          schema: {type: string}
        - name: stdout_offset
          in: query
          schema: {type: integer, format: int64}
        - name: stderr_offset
          in: query
          schema: {type: integer, format: int64}
        - name: live
          in: query
          description: Live starts at the present end of both streams instead. The reader gets every later byte, and the command waits for it.
          schema: {type: boolean}
      responses:
        "101":
          description: Switching Protocols
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Control'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/commands/{id}/expect:
    post:
      operationId: expect_output
      tags: [supervisor]
      summary: Read a command's output until a pattern matches.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: id
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ExpectRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ExpectReply'}
        default:
          $ref: '#/components/responses/Error'
  /v1/commands/{id}/expect:
    post:
      operationId: agent_expect_output
      tags: [agent]
      summary: Read a command's output until a pattern matches.
      x-read-only: true
      parameters:
        - name: id
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ExpectRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ExpectReply'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/commands/{id}/stdin:
    post:
      operationId: send_input
      tags: [supervisor]
      summary: Write to a command's stdin.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: id
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/InputRequest'}
      responses:
        "204":
          description: No Content
        default:
          $ref: '#/components/responses/Error'
  /v1/commands/{id}/stdin:
    post:
      operationId: agent_send_input
      tags: [agent]
      summary: Write to a command's stdin.
      parameters:
        - name: id
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/InputRequest'}
      responses:
        "204":
          description: No Content
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/commands/{id}/signal:
    post:
      operationId: signal_command
      tags: [supervisor]
      summary: Signal a command's process group.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: id
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SignalRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Command'}
        default:
          $ref: '#/components/responses/Error'
  /v1/commands/{id}/signal:
    post:
      operationId: agent_signal_command
      tags: [agent]
      summary: Signal a command's process group.
      parameters:
        - name: id
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SignalRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Command'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/commands/{id}/resize:
    post:
      operationId: resize_terminal
      tags: [supervisor]
      summary: Set the size of a command's terminal.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: id
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/WindowSize'}
      responses:
        "204":
          description: No Content
        default:
          $ref: '#/components/responses/Error'
  /v1/commands/{id}/resize:
    post:
      operationId: agent_resize_terminal
      tags: [agent]
      summary: Set the size of a command's terminal.
      parameters:
        - name: id
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/WindowSize'}
      responses:
        "204":
          description: No Content
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/commands/{id}/kill:
    post:
      operationId: kill_command
      tags: [supervisor]
      summary: End a command and all its descendants.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: id
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/KillRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Command'}
        default:
          $ref: '#/components/responses/Error'
  /v1/commands/{id}/kill:
    post:
      operationId: agent_kill_command
      tags: [agent]
      summary: End a command and all its descendants.
      parameters:
        - name: id
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/KillRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Command'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/sessions:
    post:
      operationId: create_session
      tags: [supervisor]
      summary: Start a named, live shell.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SessionRequest'}
      responses:
        "201":
          description: Created
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
        default:
          $ref: '#/components/responses/Error'
    get:
      operationId: list_sessions
      tags: [supervisor]
      summary: List sessions.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Session'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/sessions:
    post:
      operationId: agent_create_session
      tags: [agent]
      summary: Start a named, live shell.
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SessionRequest'}
      responses:
        "201":
          description: Created
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
        default:
          $ref: '#/components/responses/Error'
    get:
      operationId: agent_list_sessions
      tags: [agent]
      summary: List sessions.
      x-read-only: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Session'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/sessions/{session}/interrupt:
    post:
      operationId: interrupt_session
      tags: [supervisor]
      summary: End the command that a session runs, and keep the shell.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: session
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sessions/{session}/interrupt:
    post:
      operationId: agent_interrupt_session
      tags: [agent]
      summary: End the command that a session runs, and keep the shell.
      parameters:
        - name: session
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/sessions/{session}:
    delete:
      operationId: close_session
      tags: [supervisor]
      summary: End a session.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: session
          in: path
          required: true
          schema: {type: string}
      responses:
        "204":
          description: No Content
        default:
          $ref: '#/components/responses/Error'
  /v1/sessions/{session}:
    delete:
      operationId: agent_close_session
      tags: [agent]
      summary: End a session.
      parameters:
        - name: session
          in: path
          required: true
          schema: {type: string}
      responses:
        "204":
          description: No Content
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/files/content:
    get:
      operationId: read_file
      tags: [supervisor]
      summary: Read a file.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/octet-stream:
              schema: {type: string, format: binary}
        default:
          $ref: '#/components/responses/Error'
    put:
      operationId: write_file
      tags: [supervisor]
      summary: Write a file, as a redirection by that user would, once all of it has arrived.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      requestBody:
        content:
          application/octet-stream:
            schema: {type: string, format: binary}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileInfo'}
        default:
          $ref: '#/components/responses/Error'
  /v1/files/content:
    get:
      operationId: agent_read_file
      tags: [agent]
      summary: Read a file.
      x-read-only: true
      parameters:
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/octet-stream:
              schema: {type: string, format: binary}
        default:
          $ref: '#/components/responses/Error'
    put:
      operationId: agent_write_file
      tags: [agent]
      summary: Write a file, as a redirection by that user would, once all of it has arrived.
      parameters:
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      requestBody:
        content:
          application/octet-stream:
            schema: {type: string, format: binary}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileInfo'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/files/stat:
    get:
      operationId: stat_file
      tags: [supervisor]
      summary: Describe a file.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileInfo'}
        default:
          $ref: '#/components/responses/Error'
  /v1/files/stat:
    get:
      operationId: agent_stat_file
      tags: [agent]
      summary: Describe a file.
      x-read-only: true
      parameters:
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileInfo'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/files:
    get:
      operationId: list_files
      tags: [supervisor]
      summary: List a directory.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/FileInfo'}}
        default:
          $ref: '#/components/responses/Error'
    delete:
      operationId: remove_file
      tags: [supervisor]
      summary: Remove a file or a directory.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      responses:
        "204":
          description: No Content
        default:
          $ref: '#/components/responses/Error'
  /v1/files:
    get:
      operationId: agent_list_files
      tags: [agent]
      summary: List a directory.
      x-read-only: true
      parameters:
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/FileInfo'}}
        default:
          $ref: '#/components/responses/Error'
    delete:
      operationId: agent_remove_file
      tags: [agent]
      summary: Remove a file or a directory.
      parameters:
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      responses:
        "204":
          description: No Content
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/files/archive:
    get:
      operationId: download_archive
      tags: [supervisor]
      summary: Download a tar archive whose top entry is the path's base name.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/x-tar:
              schema: {type: string, format: binary}
        default:
          $ref: '#/components/responses/Error'
    put:
      operationId: upload_archive
      tags: [supervisor]
      summary: Unpack a tar archive into a directory.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      requestBody:
        content:
          application/x-tar:
            schema: {type: string, format: binary}
      responses:
        "204":
          description: No Content
        default:
          $ref: '#/components/responses/Error'
  /v1/files/archive:
    get:
      operationId: agent_download_archive
      tags: [agent]
      summary: Download a tar archive whose top entry is the path's base name.
      x-read-only: true
      parameters:
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/x-tar:
              schema: {type: string, format: binary}
        default:
          $ref: '#/components/responses/Error'
    put:
      operationId: agent_upload_archive
      tags: [agent]
      summary: Unpack a tar archive into a directory.
      parameters:
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      requestBody:
        content:
          application/x-tar:
            schema: {type: string, format: binary}
      responses:
        "204":
          description: No Content
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/files/directory:
    post:
      operationId: make_directory
      tags: [supervisor]
      summary: Make a directory and its parents.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileInfo'}
        default:
          $ref: '#/components/responses/Error'
  /v1/files/directory:
    post:
      operationId: agent_make_directory
      tags: [agent]
      summary: Make a directory and its parents.
      parameters:
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileInfo'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/files/move:
    post:
      operationId: move_file
      tags: [supervisor]
      summary: Give a file or a directory another path, whose parents are made.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileInfo'}
        default:
          $ref: '#/components/responses/Error'
  /v1/files/move:
    post:
      operationId: agent_move_file
      tags: [agent]
      summary: Give a file or a directory another path, whose parents are made.
      parameters:
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileInfo'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/files/attributes:
    post:
      operationId: set_attributes
      tags: [supervisor]
      summary: Set and remove a file's extended attributes.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/AttributesRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileInfo'}
        default:
          $ref: '#/components/responses/Error'
  /v1/files/attributes:
    post:
      operationId: agent_set_attributes
      tags: [agent]
      summary: Set and remove a file's extended attributes.
      parameters:
        - name: path
          in: query
          schema: {type: string}
        - name: user
          in: query
          description: User acts, and owns what is made. The default is the sandbox's user.
          schema: {type: string}
        - name: as_root
          in: query
          description: AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
          schema: {type: boolean}
        - name: from_home
          in: query
          description: FromHome makes a relative path start in the user's home directory.
          schema: {type: boolean}
        - name: follow_link
          in: query
          description: FollowLink makes stat and archive follow a link at Path itself.
          schema: {type: boolean}
        - name: mode
          in: query
          description: Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
          schema: {type: string}
        - name: recursive
          in: query
          description: Recursive lets a directory be removed with all that it holds.
          schema: {type: boolean}
        - name: depth
          in: query
          description: Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
          schema: {type: integer}
        - name: details
          in: query
          description: Details asks for the details of each file in the reply.
          schema: {type: boolean}
        - name: to
          in: query
          description: To is the new path of a file that is moved.
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/AttributesRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileInfo'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/ports/{port}:
    get:
      operationId: forward_port
      tags: [supervisor]
      summary: Connect to a port on the sandbox's loopback, over a WebSocket of binary messages. An empty message closes one direction.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: port
          in: path
          required: true
          schema: {type: string}
      responses:
        "101":
          description: Switching Protocols
        default:
          $ref: '#/components/responses/Error'
  /v1/ports/{port}:
    get:
      operationId: agent_forward_port
      tags: [agent]
      summary: Connect to a port on the sandbox's loopback, over a WebSocket of binary messages. An empty message closes one direction.
      parameters:
        - name: port
          in: path
          required: true
          schema: {type: string}
      responses:
        "101":
          description: Switching Protocols
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}:
    get:
      operationId: get_sandbox
      tags: [supervisor]
      summary: Get a sandbox's status, by name or id.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Sandbox'}
        default:
          $ref: '#/components/responses/Error'
    delete:
      operationId: delete_sandbox
      tags: [supervisor]
      summary: Delete a sandbox and its workspace. Its record stays until retention ends.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: no_wait
          in: query
          description: NoWait replies at once, with status 202.
          schema: {type: boolean}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        "202":
          description: Recorded, with no_wait.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/start:
    post:
      operationId: start_sandbox
      tags: [supervisor]
      summary: Bring a sandbox up by whichever step it needs.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: no_wait
          in: query
          description: NoWait replies at once, with status 202.
          schema: {type: boolean}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        "202":
          description: Recorded, with no_wait.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/stop:
    post:
      operationId: stop_sandbox
      tags: [supervisor]
      summary: Stop a sandbox and keep its workspace.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: no_wait
          in: query
          description: NoWait replies at once, with status 202.
          schema: {type: boolean}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        "202":
          description: Recorded, with no_wait.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/pause:
    post:
      operationId: pause_sandbox
      tags: [supervisor]
      summary: Freeze a sandbox until it is started.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: no_wait
          in: query
          description: NoWait replies at once, with status 202.
          schema: {type: boolean}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        "202":
          description: Recorded, with no_wait.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/rebuild:
    post:
      operationId: rebuild_sandbox
      tags: [supervisor]
      summary: Replace a sandbox's container and keep its workspace.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: no_wait
          in: query
          description: NoWait replies at once, with status 202.
          schema: {type: boolean}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/RebuildRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        "202":
          description: Recorded, with no_wait.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/update:
    post:
      operationId: update_sandbox
      tags: [supervisor]
      summary: Change a sandbox's limits or labels in place.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: no_wait
          in: query
          description: NoWait replies at once, with status 202.
          schema: {type: boolean}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/UpdateRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        "202":
          description: Recorded, with no_wait.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/extend:
    post:
      operationId: extend_sandbox
      tags: [supervisor]
      summary: Move a sandbox's deadlines later.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ExtendRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Sandbox'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/commit:
    post:
      operationId: commit_sandbox
      tags: [supervisor]
      summary: Make an image of a sandbox.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/CommitRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Image'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/workspace:
    get:
      operationId: backup_workspace
      tags: [supervisor]
      summary: Download the workspace. Each X-Bulkhead-Warning header says what the archive leaves out.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/x-tar:
              schema: {type: string, format: binary}
        default:
          $ref: '#/components/responses/Error'
    put:
      operationId: restore_workspace
      tags: [supervisor]
      summary: Put a backup into the workspace, all of it or none.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: exact
          in: query
          description: Exact also removes what the backup lacks.
          schema: {type: boolean}
      requestBody:
        content:
          application/x-tar:
            schema: {type: string, format: binary}
      responses:
        "204":
          description: No Content
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/workspace/unsaved:
    get:
      operationId: find_unsaved
      tags: [supervisor]
      summary: Find the changed files under the directory that commands start in, which a backup or rebuild would leave out.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: keep
          in: query
          description: Keep is as in [RebuildRequest].
          schema: {type: array, items: {type: string}}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Unsaved'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/network:
    put:
      operationId: set_network
      tags: [supervisor]
      summary: Replace a sandbox's network rules. The reply comes once they are in force.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/NetworkRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Sandbox'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/network/log:
    get:
      operationId: network_log
      tags: [supervisor]
      summary: List what a sandbox with network rules has reached and been refused.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/NetworkEntry'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/events:
    get:
      operationId: list_events
      tags: [supervisor]
      summary: List or follow a sandbox's events.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: since
          in: query
          schema: {type: string, format: date-time}
        - name: until
          in: query
          schema: {type: string, format: date-time}
        - name: kind
          in: query
          description: Kinds are event types or history kinds. "operation" matches "operation.failed" too.
          schema: {type: array, items: {type: string}}
        - name: request_id
          in: query
          schema: {type: string}
        - name: after
          in: query
          description: After leaves out entries up to this sequence number.
          schema: {type: integer, format: int64}
        - name: last
          in: query
          description: Last keeps only the newest entries. Zero keeps all.
          schema: {type: integer}
        - name: follow
          in: query
          description: Follow, for events, keeps the reply open and sends one per line.
          schema: {type: boolean}
        - name: with_secrets
          in: query
          description: WithSecrets, for history, leaves environment values unmasked. It needs a full token.
          schema: {type: boolean}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Event'}}
            application/x-ndjson:
              schema: {$ref: '#/components/schemas/Event'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/history:
    get:
      operationId: list_history
      tags: [supervisor]
      summary: List the calls made on a sandbox.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: since
          in: query
          schema: {type: string, format: date-time}
        - name: until
          in: query
          schema: {type: string, format: date-time}
        - name: kind
          in: query
          description: Kinds are event types or history kinds. "operation" matches "operation.failed" too.
          schema: {type: array, items: {type: string}}
        - name: request_id
          in: query
          schema: {type: string}
        - name: after
          in: query
          description: After leaves out entries up to this sequence number.
          schema: {type: integer, format: int64}
        - name: last
          in: query
          description: Last keeps only the newest entries. Zero keeps all.
          schema: {type: integer}
        - name: follow
          in: query
          description: Follow, for events, keeps the reply open and sends one per line.
          schema: {type: boolean}
        - name: with_secrets
          in: query
          description: WithSecrets, for history, leaves environment values unmasked. It needs a full token.
          schema: {type: boolean}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Call'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/history/export:
    get:
      operationId: export_history
      tags: [supervisor]
      summary: 'Export a history for replay: a header, then one call per line.'
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: since
          in: query
          schema: {type: string, format: date-time}
        - name: until
          in: query
          schema: {type: string, format: date-time}
        - name: kind
          in: query
          description: Kinds are event types or history kinds. "operation" matches "operation.failed" too.
          schema: {type: array, items: {type: string}}
        - name: request_id
          in: query
          schema: {type: string}
        - name: after
          in: query
          description: After leaves out entries up to this sequence number.
          schema: {type: integer, format: int64}
        - name: last
          in: query
          description: Last keeps only the newest entries. Zero keeps all.
          schema: {type: integer}
        - name: follow
          in: query
          description: Follow, for events, keeps the reply open and sends one per line.
          schema: {type: boolean}
        - name: with_secrets
          in: query
          description: WithSecrets, for history, leaves environment values unmasked. It needs a full token.
          schema: {type: boolean}
      responses:
        "200":
          description: OK
          content:
            application/x-ndjson:
              schema: {anyOf: [{$ref: '#/components/schemas/ExportHeader'}, {$ref: '#/components/schemas/Call'}]}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/replay:
    post:
      operationId: replay_sandbox
      tags: [supervisor]
      summary: Run a sandbox's history in a fresh sandbox.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: into
          in: query
          description: Into names the fresh sandbox. Left out, a name is made up.
          schema: {type: string}
        - name: until
          in: query
          description: 'Until is the last call to run: a sequence number, a request or command id, or a time.'
          schema: {type: string}
        - name: dry_run
          in: query
          description: DryRun lists the steps and runs nothing.
          schema: {type: boolean}
        - name: with_mounts
          in: query
          description: WithMounts gives the fresh sandbox the original's host mounts.
          schema: {type: boolean}
        - name: compare
          in: query
          description: Compare says what of a command must be as recorded. The default is its output.
          schema: {$ref: '#/components/schemas/Comparison'}
        - name: ignore
          in: query
          description: Ignore holds regular expressions. What they match is removed from both outputs before they are compared.
          schema: {type: array, items: {type: string}}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Replay'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/diagnosis:
    get:
      operationId: diagnose
      tags: [supervisor]
      summary: Say what happened to a sandbox, and why.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: at
          in: query
          description: At asks what explains a failure at this time. A whole minute or second stands for all of it.
          schema: {type: string, format: date-time}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Diagnosis'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/samples:
    get:
      operationId: list_samples
      tags: [supervisor]
      summary: List a sandbox's use over time.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: since
          in: query
          schema: {type: string, format: date-time}
        - name: until
          in: query
          schema: {type: string, format: date-time}
        - name: kind
          in: query
          description: Kinds are event types or history kinds. "operation" matches "operation.failed" too.
          schema: {type: array, items: {type: string}}
        - name: request_id
          in: query
          schema: {type: string}
        - name: after
          in: query
          description: After leaves out entries up to this sequence number.
          schema: {type: integer, format: int64}
        - name: last
          in: query
          description: Last keeps only the newest entries. Zero keeps all.
          schema: {type: integer}
        - name: follow
          in: query
          description: Follow, for events, keeps the reply open and sends one per line.
          schema: {type: boolean}
        - name: with_secrets
          in: query
          description: WithSecrets, for history, leaves environment values unmasked. It needs a full token.
          schema: {type: boolean}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Sample'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/logs:
    get:
      operationId: list_logs
      tags: [supervisor]
      summary: List a sandbox's logs.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/LogInfo'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/logs/search:
    get:
      operationId: search_logs
      tags: [supervisor]
      summary: Search or follow a sandbox's logs.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: keyword
          in: query
          description: Keywords are regular expressions that must all match, in any case.
          schema: {type: array, items: {type: string}}
        - name: filter
          in: query
          description: Filters compare fields, such as status>=500 or level=ERROR.
          schema: {type: array, items: {type: string}}
        - name: log
          in: query
          schema: {type: array, items: {type: string}}
        - name: since
          in: query
          schema: {type: string, format: date-time}
        - name: until
          in: query
          schema: {type: string, format: date-time}
        - name: context
          in: query
          description: Context is how many lines of the same log to send around a match.
          schema: {type: integer}
        - name: last
          in: query
          description: Last keeps only the newest matches. Zero keeps all.
          schema: {type: integer}
        - name: follow
          in: query
          description: Follow keeps the reply open for new matches.
          schema: {type: boolean}
      responses:
        "200":
          description: OK
          content:
            application/x-ndjson:
              schema: {$ref: '#/components/schemas/LogMatch'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/logs/{log}/content:
    get:
      operationId: download_log
      tags: [supervisor]
      summary: Download one log.
      x-read-only: true
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: log
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/x-ndjson:
              schema: {$ref: '#/components/schemas/LogRecord'}
        default:
          $ref: '#/components/responses/Error'
  /v1/health:
    get:
      operationId: supervisor_health
      tags: [supervisor]
      summary: Probe the supervisor, or an agent.
      x-read-only: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {anyOf: [{$ref: '#/components/schemas/SupervisorHealth'}, {$ref: '#/components/schemas/AgentHealth'}]}
        default:
          $ref: '#/components/responses/Error'
  /v1/doctor:
    get:
      operationId: doctor
      tags: [supervisor]
      summary: Check the supervisor's host.
      x-read-only: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Check'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes:
    post:
      operationId: create_sandbox
      tags: [supervisor]
      summary: Create a sandbox. A request with the name and X-Request-Id of the one that made a sandbox gets that one's operation.
      parameters:
        - name: no_wait
          in: query
          description: NoWait replies at once, with status 202.
          schema: {type: boolean}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Spec'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        "202":
          description: Recorded, with no_wait.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        default:
          $ref: '#/components/responses/Error'
    get:
      operationId: list_sandboxes
      tags: [supervisor]
      summary: List sandboxes.
      x-read-only: true
      parameters:
        - name: all
          in: query
          description: All includes deleted sandboxes whose records are still kept.
          schema: {type: boolean}
        - name: label
          in: query
          description: Labels are KEY or KEY=VALUE, and all must match.
          schema: {type: array, items: {type: string}}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Sandbox'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/operations/{id}:
    get:
      operationId: get_operation
      tags: [supervisor]
      summary: Get an operation, or wait for its end.
      x-read-only: true
      parameters:
        - name: id
          in: path
          required: true
          schema: {type: string}
        - name: wait_ms
          in: query
          description: Wait is the longest to hold it. Zero replies at once.
          schema: {type: integer, format: int64}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        default:
          $ref: '#/components/responses/Error'
  /v1/top:
    get:
      operationId: top
      tags: [supervisor]
      summary: Get the latest sample of each running sandbox.
      x-read-only: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Sample'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/logs/search:
    get:
      operationId: search_all_logs
      tags: [supervisor]
      summary: Search or follow the logs of every sandbox.
      x-read-only: true
      parameters:
        - name: keyword
          in: query
          description: Keywords are regular expressions that must all match, in any case.
          schema: {type: array, items: {type: string}}
        - name: filter
          in: query
          description: Filters compare fields, such as status>=500 or level=ERROR.
          schema: {type: array, items: {type: string}}
        - name: log
          in: query
          schema: {type: array, items: {type: string}}
        - name: since
          in: query
          schema: {type: string, format: date-time}
        - name: until
          in: query
          schema: {type: string, format: date-time}
        - name: context
          in: query
          description: Context is how many lines of the same log to send around a match.
          schema: {type: integer}
        - name: last
          in: query
          description: Last keeps only the newest matches. Zero keeps all.
          schema: {type: integer}
        - name: follow
          in: query
          description: Follow keeps the reply open for new matches.
          schema: {type: boolean}
      responses:
        "200":
          description: OK
          content:
            application/x-ndjson:
              schema: {$ref: '#/components/schemas/LogMatch'}
        default:
          $ref: '#/components/responses/Error'
  /v1/replay:
    post:
      operationId: replay_export
      tags: [supervisor]
      summary: Run an exported history in a fresh sandbox.
      parameters:
        - name: into
          in: query
          description: Into names the fresh sandbox. Left out, a name is made up.
          schema: {type: string}
        - name: until
          in: query
          description: 'Until is the last call to run: a sequence number, a request or command id, or a time.'
          schema: {type: string}
        - name: dry_run
          in: query
          description: DryRun lists the steps and runs nothing.
          schema: {type: boolean}
        - name: with_mounts
          in: query
          description: WithMounts gives the fresh sandbox the original's host mounts.
          schema: {type: boolean}
        - name: compare
          in: query
          description: Compare says what of a command must be as recorded. The default is its output.
          schema: {$ref: '#/components/schemas/Comparison'}
        - name: ignore
          in: query
          description: Ignore holds regular expressions. What they match is removed from both outputs before they are compared.
          schema: {type: array, items: {type: string}}
      requestBody:
        content:
          application/x-ndjson:
            schema: {anyOf: [{$ref: '#/components/schemas/ExportHeader'}, {$ref: '#/components/schemas/Call'}]}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Replay'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/snapshots:
    post:
      operationId: create_snapshot
      tags: [supervisor]
      summary: Save all of a sandbox's files, at one instant, with its settings.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SnapshotRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Snapshot'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/fork:
    post:
      operationId: fork_sandbox
      tags: [supervisor]
      summary: Make sandboxes that start with a sandbox's files and settings, all of them or none.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ForkRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Sandbox'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/reset:
    post:
      operationId: reset_sandbox
      tags: [supervisor]
      summary: Return a sandbox's files to those of a snapshot. If that fails, it keeps the files that it had.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: no_wait
          in: query
          description: NoWait replies at once, with status 202.
          schema: {type: boolean}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ResetRequest'}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        "202":
          description: Recorded, with no_wait.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Operation'}
        default:
          $ref: '#/components/responses/Error'
  /v1/snapshots:
    get:
      operationId: list_snapshots
      tags: [supervisor]
      summary: List snapshots, oldest first.
      x-read-only: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Snapshot'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/snapshots/{snapshot}:
    get:
      operationId: get_snapshot
      tags: [supervisor]
      summary: Get a snapshot, by name or id.
      x-read-only: true
      parameters:
        - name: snapshot
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Snapshot'}
        default:
          $ref: '#/components/responses/Error'
    delete:
      operationId: delete_snapshot
      tags: [supervisor]
      summary: Free a snapshot's name at once, and its files once no sandbox uses them.
      parameters:
        - name: snapshot
          in: path
          required: true
          schema: {type: string}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Snapshot'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/watches:
    post:
      operationId: create_watch
      tags: [supervisor]
      summary: Start to collect the changes in a directory.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: path
          in: query
          description: Path, User and FromHome are as in a [FileQuery]. The watch leaves out the directories that User may not read.
          schema: {type: string}
        - name: user
          in: query
          schema: {type: string}
        - name: from_home
          in: query
          schema: {type: boolean}
        - name: as_root
          in: query
          description: AsRoot gives the watch root's rights over files.
          schema: {type: boolean}
        - name: recursive
          in: query
          description: Recursive covers the directories below too, and those that are made later. No link is entered.
          schema: {type: boolean}
        - name: details
          in: query
          description: Details makes each event describe its file.
          schema: {type: boolean}
        - name: idle_timeout_ms
          in: query
          description: IdleTimeout ends the watch once nobody has read it for that long. Zero means an hour.
          schema: {type: integer, format: int64}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Watch'}
        default:
          $ref: '#/components/responses/Error'
  /v1/watches:
    post:
      operationId: agent_create_watch
      tags: [agent]
      summary: Start to collect the changes in a directory.
      parameters:
        - name: path
          in: query
          description: Path, User and FromHome are as in a [FileQuery]. The watch leaves out the directories that User may not read.
          schema: {type: string}
        - name: user
          in: query
          schema: {type: string}
        - name: from_home
          in: query
          schema: {type: boolean}
        - name: as_root
          in: query
          description: AsRoot gives the watch root's rights over files.
          schema: {type: boolean}
        - name: recursive
          in: query
          description: Recursive covers the directories below too, and those that are made later. No link is entered.
          schema: {type: boolean}
        - name: details
          in: query
          description: Details makes each event describe its file.
          schema: {type: boolean}
        - name: idle_timeout_ms
          in: query
          description: IdleTimeout ends the watch once nobody has read it for that long. Zero means an hour.
          schema: {type: integer, format: int64}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Watch'}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/watches/{watch}/read:
    post:
      operationId: read_watch
      tags: [supervisor]
      summary: Take the events that a watch has collected, or wait for one.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: watch
          in: path
          required: true
          schema: {type: string}
        - name: wait_ms
          in: query
          description: Wait is the longest to hold it. Zero replies at once.
          schema: {type: integer, format: int64}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/FileEvent'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/watches/{watch}/read:
    post:
      operationId: agent_read_watch
      tags: [agent]
      summary: Take the events that a watch has collected, or wait for one.
      parameters:
        - name: watch
          in: path
          required: true
          schema: {type: string}
        - name: wait_ms
          in: query
          description: Wait is the longest to hold it. Zero replies at once.
          schema: {type: integer, format: int64}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/FileEvent'}}
        default:
          $ref: '#/components/responses/Error'
  /v1/sandboxes/{sandbox}/watches/{watch}:
    delete:
      operationId: close_watch
      tags: [supervisor]
      summary: End a watch.
      parameters:
        - name: sandbox
          in: path
          required: true
          schema: {type: string}
        - name: watch
          in: path
          required: true
          schema: {type: string}
      responses:
        "204":
          description: No Content
        default:
          $ref: '#/components/responses/Error'
  /v1/watches/{watch}:
    delete:
      operationId: agent_close_watch
      tags: [agent]
      summary: End a watch.
      parameters:
        - name: watch
          in: path
          required: true
          schema: {type: string}
      responses:
        "204":
          description: No Content
        default:
          $ref: '#/components/responses/Error'
  /metrics:
    get:
      operationId: metrics
      tags: [supervisor]
      summary: Read the supervisor's metrics, in Prometheus' text format.
      x-read-only: true
      responses:
        "200":
          description: OK
          content:
            text/plain:
              schema: {type: string, format: binary}
        default:
          $ref: '#/components/responses/Error'
components:
  securitySchemes:
    token:
      scheme: bearer
      type: http
  responses:
    Error:
      description: A failure.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/ErrorReply'}
  schemas:
    Action:
      description: An Action is what a [Step] does. Each is a verb of the CLI. A client should show the hint's text for one that it does not know.
      type: string
      enum:
        - start
        - stop
        - update
        - rebuild
        - backup
        - kill
        - attach
        - list_sandboxes
        - status
        - diagnose
        - events
        - history
        - search_logs
        - list_processes
        - list_files
        - remove_file
        - list_commands
        - list_sessions
        - operation
        - top
        - doctor
        - set_network
        - network_log
        - list_snapshots
    AgentHealth:
      description: AgentHealth is an agent's answer to a probe. Making it starts no process.
      type: object
      required: [health, version, boot, started_at, running, written_bytes, resources, dropped_logs]
      properties:
        health:
          description: Health is healthy or degraded.
          allOf: [{$ref: '#/components/schemas/Health'}]
        version:
          type: string
        boot:
          description: Boot is new each time the agent starts, and a later one sorts after an earlier one.
          type: string
        started_at:
          type: string
          format: date-time
        main:
          description: Main is the main command, if there is one. Its result has no output.
          allOf: [{$ref: '#/components/schemas/Command'}]
        pressure:
          type: array
          items: {$ref: '#/components/schemas/Pressure'}
        running:
          description: Running counts commands that run, or whose descendants do, other than the main command and idle shells.
          type: integer
        written_bytes:
          description: Written counts bytes written by the sandbox. It only grows within a boot.
          type: integer
          format: int64
        resources:
          $ref: '#/components/schemas/Resources'
        dropped_logs:
          description: DroppedLogs counts log records that could not be written.
          type: integer
          format: int64
        group_oom:
          description: GroupOOM is true where an OOM kill takes the whole container, agent included.
          type: boolean
    AttributesRequest:
      description: An AttributesRequest changes a file's extended attributes. Each name starts with "user.".
      type: object
      properties:
        set:
          type: object
          additionalProperties: {type: string}
        remove:
          description: Remove may name attributes that the file does not have.
          type: array
          items: {type: string}
    CPUUse:
      description: CPUUse is the processor time used and withheld since the container started.
      type: object
      required: [used_ms, throttled_ms, percent, limit]
      properties:
        used_ms:
          type: integer
          format: int64
        throttled_ms:
          type: integer
          format: int64
        percent:
          description: Percent is recent use, where 100 is one core.
          type: number
        limit:
          description: Limit is in cores. Zero means none.
          type: number
    Call:
      description: A Call is one entry in a sandbox's history. It is recorded before it is forwarded.
      type: object
      required: [seq, time, request_id, run_id, caller, kind, route, path, summary, state, duration_ms]
      properties:
        seq:
          type: integer
          format: int64
        time:
          type: string
          format: date-time
        request_id:
          type: string
        run_id:
          type: string
        caller:
          type: string
        kind:
          $ref: '#/components/schemas/CallKind'
        route:
          description: Route is the name of the route, and Path what was asked for, with its query.
          type: string
        path:
          type: string
        summary:
          description: Summary is the call in a line, such as a command's text.
          type: string
        command_id:
          type: string
        state:
          $ref: '#/components/schemas/CallState'
        status:
          type: integer
        duration_ms:
          type: integer
          format: int64
        request:
          description: Request is the JSON body, if the route has one.
          type: object
        result:
          description: Result is what became of the command that it started, with its output capped.
          allOf: [{$ref: '#/components/schemas/Result'}]
        error:
          $ref: '#/components/schemas/Error'
        response:
          description: Response is the start of any other JSON reply.
          type: string
        upload:
          description: Upload is the file, archive or input that it sent.
          allOf: [{$ref: '#/components/schemas/Upload'}]
        masked:
          description: Masked is true if a secret was masked in the command's text, which therefore cannot be replayed.
          type: boolean
    CallKind:
      description: A CallKind groups routes in history.
      type: string
      enum:
        - lifecycle
        - exec
        - command
        - session
        - file
        - port
        - inspect
    CallState:
      description: A CallState says whether a call got its answer.
      type: string
      enum:
        - pending
        - answered
        - lost
    Cause:
      description: A Cause is why a sandbox or a call in it failed.
      type: string
      enum:
        - stopped_by_user
        - expired
        - oom
        - pid_limit
        - disk_full
        - killed_externally
        - host_reboot
        - engine_restart
        - agent_crashed
        - paused
        - start_failed
        - preempted
        - system_damage
        - timed_out
        - cpu_starved
        - host_oom
        - network_denied
        - supervisor_away
        - degraded
        - unknown
    CauseCount:
      description: A CauseCount is the number of sandboxes that have one fault and cause.
      type: object
      required: [fault, cause, sandboxes]
      properties:
        fault:
          $ref: '#/components/schemas/Fault'
        cause:
          $ref: '#/components/schemas/Cause'
        sandboxes:
          type: integer
    Check:
      description: A Check is one thing that a supervisor needs of its host.
      type: object
      required: [name, status, message]
      properties:
        name:
          type: string
        status:
          $ref: '#/components/schemas/CheckStatus'
        message:
          type: string
        hint:
          description: Hint is the fix, unless the check passed.
          type: string
    CheckStatus:
      description: A CheckStatus is the verdict of a check.
      type: string
      enum:
        - ok
        - warning
        - failed
    Code:
      description: A Code names a kind of failure and never changes. It is itself an error, so errors.Is(err, proto.CodeSandboxNotFound) works on either side of the wire.
      type: string
      enum:
        - invalid_request
        - unauthorized
        - forbidden
        - route_not_found
        - too_large
        - busy
        - unsupported
        - deadline_exceeded
        - internal
        - unreachable
        - program_not_found
        - not_executable
        - cwd_not_found
        - user_not_found
        - shell_not_found
        - pid_limit
        - out_of_memory
        - out_of_descriptors
        - disk_full
        - command_not_found
        - command_conflict
        - command_ended
        - stdin_closed
        - session_not_found
        - session_exists
        - file_not_found
        - file_exists
        - watch_not_found
        - is_directory
        - not_directory
        - not_empty
        - special_file
        - permission_denied
        - read_only
        - bad_archive
        - port_unreachable
        - agent_stopping
        - sandbox_not_found
        - sandbox_exists
        - sandbox_not_running
        - sandbox_paused
        - sandbox_missing
        - operation_not_found
        - superseded
        - interrupted
        - engine_unreachable
        - image_not_found
        - pull_failed
        - start_failed
        - backup_failed
        - agent_unusable
        - agent_unreachable
        - bad_agent_reply
        - log_not_found
        - store_unavailable
        - snapshot_not_found
        - snapshot_exists
        - snapshot_missing
        - pool_not_found
        - pool_exists
    Command:
      description: A Command is one that is running or ended recently.
      type: object
      required: [id, state, command, started_at]
      properties:
        id:
          type: string
        state:
          $ref: '#/components/schemas/CommandState'
        command:
          description: Text is the command as a person would type it, cut if it is long.
          type: string
        session:
          type: string
        terminal:
          type: boolean
        pid:
          type: integer
        started_at:
          type: string
          format: date-time
        tag:
          type: string
        invocation:
          description: Invocation is set in a list that asks for it, for a command that is running.
          allOf: [{$ref: '#/components/schemas/Invocation'}]
        result:
          description: Result is set once it has ended. In a list it has no output.
          allOf: [{$ref: '#/components/schemas/Result'}]
        killed:
          description: Killed lists, in the reply to a kill, the first 32 of the processes that it ended. KilledCount counts them all.
          type: array
          items: {$ref: '#/components/schemas/Process'}
        killed_count:
          type: integer
    CommandState:
      description: A CommandState says how far a command has come.
      type: string
      enum:
        - queued
        - running
        - ended
    CommitRequest:
      description: A CommitRequest makes an image of a sandbox's files outside its volumes.
      type: object
      required: [image]
      properties:
        image:
          type: string
    Comparison:
      description: A Comparison says what a replay compares.
      type: string
      enum:
        - output
        - status
    Control:
      description: A Control is a text message on a command stream. Readers skip types that they do not know.
      type: object
      required: [type]
      properties:
        type:
          $ref: '#/components/schemas/ControlType'
        start:
          $ref: '#/components/schemas/ExecRequest'
        resize:
          $ref: '#/components/schemas/WindowSize'
        started:
          $ref: '#/components/schemas/Command'
        gap:
          $ref: '#/components/schemas/Gap'
        result:
          description: Result has no output, since the frames carried it.
          allOf: [{$ref: '#/components/schemas/Result'}]
        error:
          $ref: '#/components/schemas/Error'
    ControlType:
      description: A ControlType says which field of a Control is set.
      type: string
      enum:
        - start
        - resize
        - close_stdin
        - started
        - gap
        - result
        - error
    Diagnosis:
      description: A Diagnosis explains a sandbox's incidents.
      type: object
      required: [sandbox, state, summary, findings]
      properties:
        sandbox:
          type: string
        state:
          $ref: '#/components/schemas/State'
        summary:
          description: Summary says how the sandbox is now.
          type: string
        fault:
          description: Fault and Cause are those of the sandbox's status.
          allOf: [{$ref: '#/components/schemas/Fault'}]
        cause:
          $ref: '#/components/schemas/Cause'
        findings:
          description: Findings are newest first, but a stop, pause or delete that is nobody's fault comes after what went wrong, and for a deleted sandbox the finding that decided its fault is first. A sandbox with no incident has none.
          type: array
          items: {$ref: '#/components/schemas/Finding'}
        samples:
          description: Samples are from around the first finding.
          type: array
          items: {$ref: '#/components/schemas/Sample'}
        warnings:
          description: Warnings say where the record itself is incomplete.
          type: array
          items: {type: string}
    DiskEnforcement:
      description: A DiskEnforcement is a way to hold a sandbox to its disk limit.
      type: string
      enum:
        - quota
        - soft
        - eviction
    DiskUse:
      description: DiskUse describes the file system that holds Path.
      type: object
      required: [path, used_bytes, limit_bytes, inodes, inode_limit]
      properties:
        path:
          type: string
        tmpfs:
          type: boolean
        used_bytes:
          type: integer
          format: int64
        limit_bytes:
          type: integer
          format: int64
        inodes:
          type: integer
          format: int64
        inode_limit:
          type: integer
          format: int64
    Encoding:
      description: An Encoding says how bytes are carried in a JSON string.
      type: string
      enum:
        - text
        - base64
    Endpoints:
      description: Endpoints say where a sandbox is reached.
      type: object
      required: [api]
      properties:
        api:
          description: API is the path, on the supervisor, of the sandbox's routes.
          type: string
        ip:
          description: IP is its address on its network, if it has one.
          type: string
    Error:
      description: An Error names a failure's cause and the next step.
      type: object
      required: [code, message]
      properties:
        code:
          $ref: '#/components/schemas/Code'
        message:
          description: Message is one sentence with the cause.
          type: string
        hint:
          description: Hint is the next step, as a command where there is one.
          type: string
        step:
          description: Step is the hint as data, where it is a call of this API.
          allOf: [{$ref: '#/components/schemas/Step'}]
    ErrorReply:
      description: ErrorReply is the body of every reply with a status of 400 or more.
      type: object
      required: [error]
      properties:
        error:
          nullable: true
          allOf: [{$ref: '#/components/schemas/Error'}]
    Event:
      description: An Event is one entry in a sandbox's timeline. Its type decides which fields are set.
      type: object
      required: [seq, time, type, sandbox, sandbox_id, run_id, message]
      properties:
        seq:
          description: Seq grows with each event that a supervisor records.
          type: integer
          format: int64
        time:
          type: string
          format: date-time
        type:
          $ref: '#/components/schemas/EventType'
        sandbox:
          type: string
        sandbox_id:
          type: string
        run_id:
          type: string
        request_id:
          type: string
        message:
          type: string
        who:
          description: Who is the caller that asked for it, or "supervisor", or "outside".
          type: string
        from:
          $ref: '#/components/schemas/State'
        to:
          $ref: '#/components/schemas/State'
        health:
          $ref: '#/components/schemas/Health'
        reason:
          $ref: '#/components/schemas/Reason'
        exit:
          $ref: '#/components/schemas/Exit'
        recovered_via:
          $ref: '#/components/schemas/Recovery'
        operation:
          $ref: '#/components/schemas/Operation'
        pressure:
          $ref: '#/components/schemas/Pressure'
        network:
          $ref: '#/components/schemas/NetworkEntry'
    EventType:
      description: An EventType names what happened to a sandbox.
      type: string
      enum:
        - sandbox.state_changed
        - sandbox.health_changed
        - sandbox.preempted
        - sandbox.recovered
        - operation.started
        - operation.succeeded
        - operation.failed
        - pressure.raised
        - pressure.cleared
        - limit.hit
        - sandbox.taken
        - network.denied
    ExecRequest:
      description: An ExecRequest starts one command. It has either Argv or Script.
      type: object
      properties:
        id:
          description: ID names the command. A request that repeats an id gets the first one's result and runs nothing, or is refused if it differs from the first. Left out, it is made up.
          type: string
        argv:
          description: Argv is the program and its arguments. No shell reads it.
          type: array
          items: {type: string}
        script:
          description: Script is shell text, for Session or else for a shell of its own.
          type: string
        session:
          description: Session names the live shell that runs Script. It is made on first use, with this request's Cwd, Env and User, and merges both streams into stdout.
          type: string
        cwd:
          type: string
        env:
          description: Env is added to the image's environment.
          type: object
          additionalProperties: {type: string}
        empty_env:
          description: EmptyEnv starts from no environment instead of the image's.
          type: boolean
        user:
          description: User is NAME, UID, NAME:GROUP or UID:GID. The default is the sandbox's user.
          type: string
        login:
          description: Login sets USER and LOGNAME to the user's name, and makes an empty or relative Cwd start in that user's home. It is not for a session.
          type: boolean
        tag:
          description: Tag is a name to find the command by, of up to 256 bytes. Unlike an id, many commands may have it.
          type: string
        stdin:
          description: Stdin is the command's input, in Encoding. With none, and no OpenStdin, it reads /dev/null.
          type: string
        open_stdin:
          description: OpenStdin keeps stdin open for input that is sent later.
          type: boolean
        terminal:
          description: Terminal puts the command on a pty, which merges both streams into stdout.
          allOf: [{$ref: '#/components/schemas/WindowSize'}]
        merge_streams:
          description: MergeStreams sends stderr to stdout, in the order written.
          type: boolean
        timeout_ms:
          description: Timeout ends the command and all its descendants. Zero means none.
          type: integer
          format: int64
        max_output_bytes:
          description: MaxOutput caps the result's stdout and stderr together. Zero means DefaultMaxOutput.
          type: integer
          format: int64
        encoding:
          description: Encoding applies to Stdin and to the result's output.
          allOf: [{$ref: '#/components/schemas/Encoding'}]
        no_record:
          description: NoRecord keeps the command's text, input and output out of history and logs. They still show that it ran and how it ended, and its id still runs only once.
          type: boolean
    Exit:
      description: An Exit is what the engine saw of a container's end.
      type: object
      required: [code]
      properties:
        code:
          type: integer
        at:
          type: string
          format: date-time
        signal:
          description: Signal is one that the engine was asked to send just before.
          type: string
        oom:
          description: OOM is true if the kernel killed for memory just before, not at some earlier time.
          type: boolean
        message:
          description: Message is the engine's own account, if it gave one.
          type: string
    ExpectReply:
      description: An ExpectReply is what an ExpectRequest read.
      type: object
      required: [output, pattern, next_offset]
      properties:
        output:
          description: Output is what came before the match, or all that came if nothing matched.
          type: string
        pattern:
          description: Pattern is the index of the pattern that matched, or null.
          type: integer
          nullable: true
        match:
          type: string
        next_offset:
          description: NextOffset is where the next read goes on.
          type: integer
          format: int64
        skipped_bytes:
          description: Skipped counts bytes past Offset that were no longer kept.
          type: integer
          format: int64
        result:
          description: Result, with no output, is set once the command has ended and all is read.
          allOf: [{$ref: '#/components/schemas/Result'}]
    ExpectRequest:
      description: An ExpectRequest reads a command's output from Offset until a pattern matches, the command ends or the time is up. None of these disturbs the command.
      type: object
      properties:
        patterns:
          description: Patterns are regular expressions, in RE2 syntax.
          type: array
          items: {type: string}
        stream:
          description: Stream is stdout unless given.
          allOf: [{$ref: '#/components/schemas/Stream'}]
        offset:
          type: integer
          format: int64
        timeout_ms:
          description: Timeout is how long to wait. Zero returns what is there.
          type: integer
          format: int64
        encoding:
          $ref: '#/components/schemas/Encoding'
    ExportHeader:
      description: An ExportHeader is the first line of an exported history. Each later line is a Call.
      type: object
      required: [bulkhead_history, exported_at, spec]
      properties:
        bulkhead_history:
          type: integer
        exported_at:
          type: string
          format: date-time
        spec:
          $ref: '#/components/schemas/Spec'
        interruptions:
          description: Interruptions are the times, oldest first, at which something other than its commands ended the sandbox's processes.
          type: array
          items: {$ref: '#/components/schemas/Interruption'}
        revisions:
          description: Revisions are the images, limits and network rules that it has had, oldest first. Spec has only the latest.
          type: array
          items: {$ref: '#/components/schemas/Revision'}
    ExtendRequest:
      description: An ExtendRequest moves a sandbox's TTL and idle deadlines later.
      type: object
      required: [by_ms]
      properties:
        by_ms:
          type: integer
          format: int64
    Fault:
      description: A Fault says who is to blame for what went wrong.
      type: string
      enum:
        - none
        - workload
        - infrastructure
    FileChange:
      description: A FileChange is what happened to a file.
      type: string
      enum:
        - created
        - written
        - removed
        - moved
        - changed
        - overflowed
    FileDetails:
      description: FileDetails are the facts about a file that take more than one system call to find.
      type: object
      required: [owner, group]
      properties:
        owner:
          description: Owner and Group are names, or numbers where the sandbox has no name for them.
          type: string
        group:
          type: string
        attributes:
          description: Attributes are the extended attributes whose names start with "user.", up to 16 KiB of them. Bytes that are not UTF-8 are given as in a file's name.
          type: object
          additionalProperties: {type: string}
        resolved_path:
          description: ResolvedPath, ResolvedType and ResolvedMode describe the file that a link leads to in the end, if there is one.
          type: string
        resolved_type:
          $ref: '#/components/schemas/FileType'
        resolved_mode:
          type: string
    FileEvent:
      description: A FileEvent is one change under a watched directory.
      type: object
      required: [change, name]
      properties:
        change:
          $ref: '#/components/schemas/FileChange'
        name:
          description: Name is the path from the watched directory, which is itself ".".
          type: string
        file:
          description: File is the file as it is when the event is read, if the watch has Details and the file is there.
          allOf: [{$ref: '#/components/schemas/FileInfo'}]
    FileInfo:
      description: A FileInfo describes a file in a sandbox. In its names and paths, each byte B that is not UTF-8 is the character U+10FE00+B. A [FileQuery] takes a path in that form too.
      type: object
      required: [name, path, type, size_bytes, mode, uid, gid, modified_at]
      properties:
        name:
          type: string
        path:
          type: string
        type:
          $ref: '#/components/schemas/FileType'
        size_bytes:
          type: integer
          format: int64
        mode:
          description: Mode is the permission bits in octal, such as 0644.
          type: string
        uid:
          type: integer
        gid:
          type: integer
        modified_at:
          type: string
          format: date-time
        link_target:
          type: string
        details:
          description: Details is set if the query asked for it.
          allOf: [{$ref: '#/components/schemas/FileDetails'}]
    FileType:
      description: A FileType is the kind of a directory entry.
      type: string
      enum:
        - file
        - directory
        - symlink
        - special
    Finding:
      description: A Finding is one incident.
      type: object
      required: [cause, at, summary, evidence, suspects, next]
      properties:
        cause:
          $ref: '#/components/schemas/Cause'
        fault:
          $ref: '#/components/schemas/Fault'
        at:
          type: string
          format: date-time
        summary:
          type: string
        evidence:
          description: Evidence is fact.
          type: array
          items: {type: string}
        suspects:
          description: Suspects are inference, the likeliest first.
          type: array
          items: {$ref: '#/components/schemas/Suspect'}
        next:
          description: Next is a command to run, which works from the sandbox's present state.
          type: string
        step:
          description: Step is Next as data.
          allOf: [{$ref: '#/components/schemas/Step'}]
        advice:
          description: Advice says what Next does, and what else may help.
          type: string
    ForkRequest:
      description: A ForkRequest makes sandboxes that start with another's files and settings, all of them or none.
      type: object
      properties:
        id:
          description: ID makes a retry safe. A request with the id of an earlier one, to the same sandbox, gets that one's forks for as long as any of them exists.
          type: string
        count:
          description: Count is 1 if it is left out.
          type: integer
        labels:
          description: Labels are added to those of the sandbox.
          type: object
          additionalProperties: {type: string}
        storage:
          description: Storage is ephemeral if it is left out, which shares the files. Persistent copies the workspace into a volume.
          allOf: [{$ref: '#/components/schemas/Storage'}]
        orphan_timeout_ms:
          description: OrphanTimeout is as in [Spec], and is never inherited. A fork that passes it is deleted, unless the sandbox has an orphan timeout too, whose OnExpiry then holds.
          type: integer
          format: int64
    Gap:
      description: A Gap stands for output that was no longer kept when its reader came to it.
      type: object
      required: [stream, offset, bytes]
      properties:
        stream:
          $ref: '#/components/schemas/Stream'
        offset:
          type: integer
          format: int64
        bytes:
          type: integer
          format: int64
    Health:
      description: Health is the condition of a running sandbox.
      type: string
      enum:
        - healthy
        - degraded
        - unresponsive
    Hit:
      description: A Hit is the evidence that a resource ran out while a command ran.
      type: object
      required: [resource]
      properties:
        resource:
          $ref: '#/components/schemas/Limit'
        path:
          description: Path names the file system, for a disk.
          type: string
        host:
          description: 'Host is true if the host ran out, and not the sandbox: the OOM kill came with the sandbox under its limit, or the full disk holds little that the sandbox wrote.'
          type: boolean
        unsure:
          description: Unsure is true if the counters cannot tell which of the two ran out. It then counts as the sandbox.
          type: boolean
    Holder:
      description: A Holder is a command's share of a resource.
      type: object
      required: [command_id, command, amount]
      properties:
        command_id:
          type: string
        command:
          type: string
        amount:
          description: Amount is bytes of memory, processes and threads, or bytes written.
          type: integer
          format: int64
    Image:
      description: An Image is what a commit made.
      type: object
      required: [id, image]
      properties:
        id:
          type: string
        image:
          type: string
        warnings:
          description: Warnings name what the image lacks of the sandbox's files.
          type: array
          items: {type: string}
    Incident:
      description: An Incident is two or more infrastructure faults, each within 30 seconds of the one before.
      type: object
      required: [number, from, to, sandboxes, existing, causes]
      properties:
        number:
          description: Number starts at 1 in each report.
          type: integer
        from:
          type: string
          format: date-time
        to:
          type: string
          format: date-time
        sandboxes:
          description: Sandboxes counts those that it struck, and Existing those of the report that existed at the time.
          type: integer
        existing:
          type: integer
        causes:
          type: array
          items: {$ref: '#/components/schemas/CauseCount'}
    InputRequest:
      description: An InputRequest writes to a command that was started with OpenStdin or a Terminal.
      type: object
      properties:
        data:
          type: string
        encoding:
          $ref: '#/components/schemas/Encoding'
        close:
          description: Close ends the input after Data.
          type: boolean
    Interruption:
      description: An Interruption is an end of a sandbox's processes that a replay cannot cause by repeating calls.
      type: object
      required: [at, reason]
      properties:
        at:
          type: string
          format: date-time
        reason:
          $ref: '#/components/schemas/Reason'
    Invocation:
      description: An Invocation is what a command's request gave. A command has none if that was more than 32 KiB, or is not to be recorded.
      type: object
      properties:
        argv:
          type: array
          items: {type: string}
        script:
          type: string
        cwd:
          type: string
        env:
          type: object
          additionalProperties: {type: string}
    Isolation:
      description: An Isolation says what keeps a sandbox from going round its rules.
      type: string
      enum:
        - loopback
        - policy
        - none
    KeepAliveRequest:
      description: A KeepAliveRequest says that the client of some sandboxes still lives. It restarts their orphan timeouts, in any state, and no other deadline.
      type: object
      required: [sandboxes]
      properties:
        sandboxes:
          description: Sandboxes are names or ids. One that no longer exists is passed over.
          type: array
          items: {type: string}
    KillRequest:
      description: 'A KillRequest ends a command and all its descendants, even those left behind by a command that has ended: TERM, then KILL.'
      type: object
      properties:
        grace_ms:
          description: Grace is the time between the two. Zero means the agent's default.
          type: integer
          format: int64
        reason:
          description: Reason goes into the result's message.
          type: string
        limit:
          description: Limit names a limit that the caller is enforcing, and goes into the result's LimitsHit.
          allOf: [{$ref: '#/components/schemas/Limit'}]
    Level:
      description: A Level is the severity of a log record.
      type: string
      enum:
        - DEBUG
        - INFO
        - WARN
        - ERROR
    Limit:
      description: A Limit is a resource that a sandbox can run out of.
      type: string
      enum:
        - memory
        - pids
        - disk
    Limits:
      description: Limits bound what a sandbox may use. It never gets swap.
      type: object
      properties:
        memory_bytes:
          type: integer
          format: int64
        cpus:
          type: number
        pids:
          type: integer
          format: int64
        disk_bytes:
          type: integer
          format: int64
        shm_bytes:
          description: Shm is the size of /dev/shm, whose files count against the memory limit. The engines' default is 64 MiB. Only a create or a rebuild can set it.
          type: integer
          format: int64
    LogGap:
      description: A LogGap measures what was lost. Where the size is not known, both fields are left out.
      type: object
      properties:
        records:
          type: integer
          format: int64
        bytes:
          type: integer
          format: int64
    LogInfo:
      description: A LogInfo describes a log that a supervisor keeps.
      type: object
      required: [name, size_bytes, modified_at]
      properties:
        name:
          $ref: '#/components/schemas/LogName'
        size_bytes:
          type: integer
          format: int64
        modified_at:
          type: string
          format: date-time
    LogMatch:
      description: A LogMatch is a record that a search found.
      type: object
      required: [time, level, log, msg]
      properties:
        time:
          type: string
          format: date-time
        level:
          $ref: '#/components/schemas/Level'
        boot:
          description: Boot and Seq order an agent's records across its three logs. Seq counts from 1 in each boot and skips no number, so a jump is a loss.
          type: string
        seq:
          type: integer
          format: int64
        log:
          $ref: '#/components/schemas/LogName'
        sandbox:
          type: string
        run_id:
          type: string
        request_id:
          type: string
        command_id:
          type: string
        msg:
          type: string
        method:
          description: A request, in access.log.
          type: string
        path:
          type: string
        status:
          type: integer
        duration_ms:
          type: integer
          format: int64
        command:
          description: A command's start or result, in command.log.
          type: string
        session:
          type: string
        result:
          $ref: '#/components/schemas/Result'
        stream:
          description: Stream is set where Message is output of the main command or of the agent.
          allOf: [{$ref: '#/components/schemas/Stream'}]
        event:
          description: Event is set where the record belongs in the sandbox's timeline too.
          allOf: [{$ref: '#/components/schemas/EventType'}]
        pressure:
          $ref: '#/components/schemas/Pressure'
        who:
          description: Who, From, To, Health and Reason are as in the [Event], in supervisor.log.
          type: string
        from:
          $ref: '#/components/schemas/State'
        to:
          $ref: '#/components/schemas/State'
        health:
          $ref: '#/components/schemas/Health'
        reason:
          $ref: '#/components/schemas/ReasonCode'
        gap:
          description: Gap is set on a record that stands for lost ones.
          allOf: [{$ref: '#/components/schemas/LogGap'}]
        context:
          description: Context is true for a record that is only near a match.
          type: boolean
    LogName:
      description: A LogName is one of a sandbox's logs.
      type: string
      enum:
        - command.log
        - access.log
        - agent.log
        - console.log
        - supervisor.log
    LogRecord:
      description: A LogRecord is one line of a log.
      type: object
      required: [time, level, log, msg]
      properties:
        time:
          type: string
          format: date-time
        level:
          $ref: '#/components/schemas/Level'
        boot:
          description: Boot and Seq order an agent's records across its three logs. Seq counts from 1 in each boot and skips no number, so a jump is a loss.
          type: string
        seq:
          type: integer
          format: int64
        log:
          $ref: '#/components/schemas/LogName'
        sandbox:
          type: string
        run_id:
          type: string
        request_id:
          type: string
        command_id:
          type: string
        msg:
          type: string
        method:
          description: A request, in access.log.
          type: string
        path:
          type: string
        status:
          type: integer
        duration_ms:
          type: integer
          format: int64
        command:
          description: A command's start or result, in command.log.
          type: string
        session:
          type: string
        result:
          $ref: '#/components/schemas/Result'
        stream:
          description: Stream is set where Message is output of the main command or of the agent.
          allOf: [{$ref: '#/components/schemas/Stream'}]
        event:
          description: Event is set where the record belongs in the sandbox's timeline too.
          allOf: [{$ref: '#/components/schemas/EventType'}]
        pressure:
          $ref: '#/components/schemas/Pressure'
        who:
          description: Who, From, To, Health and Reason are as in the [Event], in supervisor.log.
          type: string
        from:
          $ref: '#/components/schemas/State'
        to:
          $ref: '#/components/schemas/State'
        health:
          $ref: '#/components/schemas/Health'
        reason:
          $ref: '#/components/schemas/ReasonCode'
        gap:
          description: Gap is set on a record that stands for lost ones.
          allOf: [{$ref: '#/components/schemas/LogGap'}]
    Membership:
      description: A Membership names the pool that a sandbox was made for.
      type: object
      required: [name, id]
      properties:
        name:
          type: string
        id:
          type: string
        taken_at:
          description: TakenAt is left out until a caller has taken the sandbox.
          type: string
          format: date-time
        take_id:
          description: TakeID is the id of that caller's request, if it had one.
          type: string
    MemoryUse:
      description: MemoryUse is the sandbox's memory. A limit of zero means none.
      type: object
      required: [used_bytes, limit_bytes, oom_kills]
      properties:
        used_bytes:
          description: Used leaves out the file cache that the kernel can take back.
          type: integer
          format: int64
        limit_bytes:
          type: integer
          format: int64
        oom_kills:
          type: integer
          format: int64
    Mount:
      description: A Mount shows a path of the host inside a sandbox.
      type: object
      required: [source, target]
      properties:
        source:
          type: string
        target:
          type: string
        read_only:
          type: boolean
    Network:
      description: A Network is how a running sandbox's rules are applied.
      type: object
      required: [mode, isolation, connections]
      properties:
        mode:
          $ref: '#/components/schemas/NetworkMode'
        isolation:
          $ref: '#/components/schemas/Isolation'
        connections:
          description: Connections counts those that are open.
          type: integer
    NetworkEntry:
      description: A NetworkEntry adds up a sandbox's attempts at one destination that had one verdict.
      type: object
      required: [destination, verdict, count, sent_bytes, received_bytes, duration_ms, first, last]
      properties:
        destination:
          description: Destination is HOST:PORT, or HOST for a lookup that failed. Once the log is full, it is OtherDestinations.
          type: string
        verdict:
          $ref: '#/components/schemas/NetworkVerdict'
        reason:
          description: Reason is why the latest attempt failed.
          type: string
        rule:
          description: Rule is the one to add, for a destination that was denied.
          type: string
        count:
          type: integer
          format: int64
        sent_bytes:
          type: integer
          format: int64
        received_bytes:
          type: integer
          format: int64
        duration_ms:
          description: Duration is how long its connections were open, added up.
          type: integer
          format: int64
        first:
          type: string
          format: date-time
        last:
          type: string
          format: date-time
    NetworkMode:
      description: A NetworkMode says how programs in a sandbox with rules reach what is allowed.
      type: string
      enum:
        - transparent
        - proxy
    NetworkRequest:
      description: A NetworkRequest replaces a sandbox's network rules. With none, nothing is reachable.
      type: object
      required: [allow]
      properties:
        allow:
          description: Allow is as in [Spec].
          type: array
          items: {type: string}
    NetworkVerdict:
      description: A NetworkVerdict is what became of a lookup or a connection.
      type: string
      enum:
        - allowed
        - denied
        - unknown_host
        - unreachable
        - busy
        - supervisor_away
    OnExpiry:
      description: OnExpiry says what happens when a sandbox's time is up.
      type: string
      enum:
        - stop
        - delete
    Operation:
      description: An Operation outlives its caller's connection and a restart of the supervisor.
      type: object
      required: [id, kind, sandbox, sandbox_id, state, created_at, queue_wait_ms, duration_ms]
      properties:
        id:
          type: string
        kind:
          $ref: '#/components/schemas/OperationKind'
        sandbox:
          type: string
        sandbox_id:
          type: string
        request_id:
          type: string
        state:
          $ref: '#/components/schemas/OperationState'
        progress:
          description: Progress says what it is doing now.
          type: string
        warnings:
          type: array
          items: {type: string}
        error:
          $ref: '#/components/schemas/Error'
        created_at:
          type: string
          format: date-time
        queue_wait_ms:
          type: integer
          format: int64
        duration_ms:
          description: Duration is the time that it ran, after the queue.
          type: integer
          format: int64
    OperationKind:
      description: An OperationKind is a change to a sandbox that takes time.
      type: string
      enum:
        - create
        - start
        - stop
        - pause
        - rebuild
        - reset
        - update
        - delete
    OperationState:
      description: An OperationState says how far an operation has come.
      type: string
      enum:
        - queued
        - running
        - succeeded
        - failed
    Origin:
      description: An Origin is the snapshot that a sandbox was made from, or last reset to.
      type: object
      required: [snapshot_id, sandbox, sandbox_id, snapshot_created_at]
      properties:
        snapshot:
          description: Snapshot is empty for a fork.
          type: string
        snapshot_id:
          type: string
        sandbox:
          description: Sandbox and SandboxID are those of the sandbox that the snapshot was taken from.
          type: string
        sandbox_id:
          type: string
        snapshot_created_at:
          type: string
          format: date-time
        image:
          description: Image is the image that the first of its ancestors was made from. A report has it in place of the snapshot's.
          type: string
    Outcome:
      description: An Outcome says how a command ended.
      type: string
      enum:
        - exited
        - signaled
        - oom_killed
        - timed_out
        - canceled
        - not_started
        - lost
    PIDUse:
      description: PIDUse counts processes and threads. A limit of zero means none.
      type: object
      required: [count, limit, refused_forks]
      properties:
        count:
          type: integer
          format: int64
        limit:
          type: integer
          format: int64
        refused_forks:
          type: integer
          format: int64
    PeakUse:
      description: PeakUse is the most that a sandbox was seen to use. A figure that was never measured is left out.
      type: object
      properties:
        memory_bytes:
          type: integer
          format: int64
        pids:
          type: integer
          format: int64
        disk_bytes:
          description: Disk is measured only under a disk limit.
          type: integer
          format: int64
        cpu_percent:
          description: CPUPercent is 100 for one core.
          type: number
    Pool:
      description: A Pool keeps sandboxes started, so that a caller gets one without waiting for a create.
      type: object
      required: [name, id, size, ready, starting, spec, created_at]
      properties:
        name:
          type: string
        id:
          description: ID is never reused, though a name may be.
          type: string
        size:
          type: integer
        ready:
          description: Ready counts the members that can be taken now, and Starting those that are being made.
          type: integer
        starting:
          type: integer
        problem:
          description: Problem says why the pool is not filling. It is cleared when a member has started.
          allOf: [{$ref: '#/components/schemas/Error'}]
        failures:
          description: Failures counts the creates that failed in a row, and RetryAt is when the next is tried.
          type: integer
        retry_at:
          type: string
          format: date-time
        spec:
          description: Spec has the environment's values masked.
          allOf: [{$ref: '#/components/schemas/Spec'}]
        warnings:
          type: array
          items: {type: string}
        created_at:
          type: string
          format: date-time
    PoolRequest:
      description: A PoolRequest makes a pool.
      type: object
      required: [name, size, spec]
      properties:
        name:
          type: string
        size:
          description: Size is how many started sandboxes it keeps waiting.
          type: integer
        spec:
          description: Spec is what each is made from. Its name is left empty, since each gets one of its own.
          allOf: [{$ref: '#/components/schemas/Spec'}]
    Pressure:
      description: A Pressure is a resource that is near its limit or at it.
      type: object
      required: [resource, percent, message]
      properties:
        resource:
          $ref: '#/components/schemas/Limit'
        path:
          description: Path names the file system, for a disk.
          type: string
        percent:
          type: number
        message:
          type: string
        host:
          description: Host and Unsure are as in [Hit], for a limit.hit event.
          type: boolean
        unsure:
          type: boolean
        top:
          description: Top lists the processes that use most of it.
          type: array
          items: {$ref: '#/components/schemas/Process'}
        holders:
          description: Holders lists the commands that use most of it, counting all their processes, the heaviest first.
          type: array
          items: {$ref: '#/components/schemas/Holder'}
    Process:
      description: A Process is one process in a sandbox.
      type: object
      required: [pid, ppid, uid, state, args, threads, memory_bytes, cpu_ms, written_bytes]
      properties:
        pid:
          type: integer
        ppid:
          type: integer
        uid:
          type: integer
        state:
          description: State is the kernel's letter, such as R, S or Z.
          type: string
        args:
          type: string
        threads:
          type: integer
        memory_bytes:
          type: integer
          format: int64
        cpu_ms:
          type: integer
          format: int64
        written_bytes:
          type: integer
          format: int64
        command_id:
          description: CommandID and Command name the command that it descends from.
          type: string
        command:
          type: string
    Pull:
      description: Pull says when the image is pulled.
      type: string
      enum:
        - missing
        - always
        - never
    Reason:
      description: A Reason is a stable code and a sentence for people.
      type: object
      required: [code, message]
      properties:
        code:
          $ref: '#/components/schemas/ReasonCode'
        message:
          type: string
    ReasonCode:
      description: A ReasonCode says why a sandbox is in its state, or has its health.
      type: string
      enum:
        - queued
        - pulling
        - pull_failed
        - unschedulable
        - starting
        - rebuilding
        - start_failed
        - stopped_by_user
        - paused_by_user
        - deleted_by_user
        - expired
        - paused_externally
        - stopped_externally
        - killed_externally
        - removed_externally
        - oom
        - host_oom
        - agent_crashed
        - agent_unresponsive
        - host_reboot
        - engine_restart
        - engine_unreachable
        - preempted
        - crash_loop
        - adopted
        - unknown
        - memory_pressure
        - pid_pressure
        - disk_pressure
        - cpu_starved
        - health_check_failed
        - main_failed
        - network_lost
    RebuildRequest:
      description: A RebuildRequest replaces a sandbox's container and keeps its workspace. A zero field keeps its setting.
      type: object
      properties:
        image:
          type: string
        limits:
          $ref: '#/components/schemas/Limits'
        force:
          description: Force goes on, with an empty workspace, when the old one cannot be had.
          type: boolean
        keep:
          description: Keep has the absolute paths of more directories that this rebuild carries over.
          type: array
          items: {type: string}
    Recover:
      description: Recover says whether a sandbox that ended unasked comes back by itself.
      type: string
      enum:
        - auto
        - manual
    Recovery:
      description: A Recovery is the step that brought a sandbox back.
      type: string
      enum:
        - adopted
        - unpaused
        - started
        - restored-backup
        - recreated
    Replay:
      description: A Replay is the report of running a history again.
      type: object
      required: [steps]
      properties:
        sandbox:
          description: Sandbox is the fresh sandbox, which is left for inspection.
          type: string
        steps:
          type: array
          items: {$ref: '#/components/schemas/ReplayStep'}
        first_difference:
          $ref: '#/components/schemas/ReplayStep'
        warnings:
          type: array
          items: {type: string}
    ReplayStep:
      description: A ReplayStep is one call of a replay.
      type: object
      required: [seq, summary, verdict]
      properties:
        seq:
          type: integer
          format: int64
        summary:
          type: string
        verdict:
          $ref: '#/components/schemas/Verdict'
        detail:
          description: Detail says what differs, or why the step could not be replayed.
          type: string
    Report:
      description: A Report says which failures among many sandboxes were the workload's, and which the infrastructure's.
      type: object
      required: [generated_at, totals, causes, incidents, images, commands, limits, sandboxes]
      properties:
        generated_at:
          type: string
          format: date-time
        totals:
          $ref: '#/components/schemas/ReportTotals'
        causes:
          description: Causes has infrastructure faults first, and the commonest cause of each fault first.
          type: array
          items: {$ref: '#/components/schemas/CauseCount'}
        incidents:
          description: Incidents are oldest first.
          type: array
          items: {$ref: '#/components/schemas/Incident'}
        images:
          description: Images are the ten with the most faults.
          type: array
          items: {$ref: '#/components/schemas/ReportImage'}
        commands:
          description: Commands are the ten to which most workload faults are put down.
          type: array
          items: {$ref: '#/components/schemas/ReportCommand'}
        limits:
          description: Limits has an entry for each resource that was measured or ran out.
          type: array
          items: {$ref: '#/components/schemas/ReportLimit'}
        sandboxes:
          description: Sandboxes are oldest first.
          type: array
          items: {$ref: '#/components/schemas/ReportRow'}
        warnings:
          description: Warnings say where the record itself is incomplete.
          type: array
          items: {type: string}
    ReportCommand:
      description: A ReportCommand sums up the workload faults that are put down to one command's text.
      type: object
      required: [command, sandboxes, causes]
      properties:
        command:
          type: string
        sandboxes:
          type: integer
        causes:
          type: array
          items: {$ref: '#/components/schemas/CauseCount'}
    ReportImage:
      description: A ReportImage sums up the sandboxes of one image.
      type: object
      required: [image, totals, causes]
      properties:
        image:
          type: string
        totals:
          $ref: '#/components/schemas/ReportTotals'
        causes:
          type: array
          items: {$ref: '#/components/schemas/CauseCount'}
    ReportLimit:
      description: A ReportLimit compares the peak use of a resource with its limits. Amounts are bytes, or processes and threads.
      type: object
      required: [resource, measured, median, p99, peak, enough, ran_out, ran_out_at]
      properties:
        resource:
          $ref: '#/components/schemas/Limit'
        measured:
          description: Measured counts the sandboxes that never ran out. Median, P99 and Peak are of their peaks.
          type: integer
        median:
          type: integer
          format: int64
        p99:
          type: integer
          format: int64
        peak:
          type: integer
          format: int64
        enough:
          description: 'Enough is a limit that would have done for all of those: Peak and a quarter more, rounded up.'
          type: integer
          format: int64
        ran_out:
          description: RanOut counts the sandboxes that reached their limit, whose need is therefore not known.
          type: integer
        ran_out_at:
          description: RanOutAt is the highest limit that one of those had at its end.
          type: integer
          format: int64
    ReportRow:
      description: A ReportRow is one sandbox in a report.
      type: object
      required: [name, id, image, state, fault, created_at, limits, peak]
      properties:
        name:
          type: string
        id:
          type: string
        image:
          type: string
        labels:
          type: object
          additionalProperties: {type: string}
        state:
          $ref: '#/components/schemas/State'
        fault:
          description: Fault and Cause are those of its status. Cause, At and Summary are left out where the fault is none.
          allOf: [{$ref: '#/components/schemas/Fault'}]
        cause:
          $ref: '#/components/schemas/Cause'
        at:
          type: string
          format: date-time
        summary:
          type: string
        command:
          description: Command is the first suspect of a workload fault, or a command that an infrastructure fault cut off.
          type: string
        incident:
          description: Incident is the number of the incident that its fault belongs to, if any.
          type: integer
        created_at:
          type: string
          format: date-time
        deleted_at:
          type: string
          format: date-time
        limits:
          description: Limits are the last that it had.
          allOf: [{$ref: '#/components/schemas/Limits'}]
        peak:
          $ref: '#/components/schemas/PeakUse'
        limits_hit:
          description: LimitsHit is what it ran out of at any time, whatever its fault.
          type: array
          items: {$ref: '#/components/schemas/Limit'}
    ReportTotals:
      description: ReportTotals count sandboxes by their fault.
      type: object
      required: [sandboxes, none, workload, infrastructure]
      properties:
        sandboxes:
          type: integer
        none:
          type: integer
        workload:
          type: integer
        infrastructure:
          type: integer
    ResetRequest:
      description: A ResetRequest returns a sandbox's files to those of a snapshot. Its settings stay.
      type: object
      required: [snapshot]
      properties:
        snapshot:
          description: Snapshot is a name or an id.
          type: string
    Resources:
      description: Resources are a sandbox's figures at one moment. A figure that cannot be read is null, and Unavailable says why.
      type: object
      required: [time, memory, pids, cpu]
      properties:
        time:
          type: string
          format: date-time
        memory:
          nullable: true
          allOf: [{$ref: '#/components/schemas/MemoryUse'}]
        pids:
          nullable: true
          allOf: [{$ref: '#/components/schemas/PIDUse'}]
        cpu:
          nullable: true
          allOf: [{$ref: '#/components/schemas/CPUUse'}]
        disks:
          type: array
          items: {$ref: '#/components/schemas/DiskUse'}
        stalls:
          $ref: '#/components/schemas/Stalls'
        network_bytes:
          description: Network counts bytes in and out since the container started.
          type: integer
          format: int64
        unavailable:
          type: array
          items: {type: string}
    Result:
      description: A Result is what became of a command. A command that ran and failed is a result, not an error.
      type: object
      required: [id, outcome, exit_code, signal, stdout, stderr, stdout_bytes, stderr_bytes, truncated, limits_hit, duration_ms, usage]
      properties:
        id:
          type: string
        outcome:
          $ref: '#/components/schemas/Outcome'
        fault:
          description: Fault says who is to blame, by counters and events. The exit code and the output have no part in it.
          allOf: [{$ref: '#/components/schemas/Fault'}]
        sandbox_stopped:
          description: SandboxStopped is true if the command was canceled because its sandbox was stopping.
          type: boolean
        error:
          description: Error says why a command was not started.
          allOf: [{$ref: '#/components/schemas/Error'}]
        exit_code:
          description: ExitCode is 128+N after signal N, and null when the outcome has none.
          type: integer
          nullable: true
        signal:
          description: Signal is the name of the signal that ended it, such as SIGKILL.
          type: string
          nullable: true
        stdout:
          description: Stdout and Stderr are always the first bytes of each stream.
          type: string
        stderr:
          type: string
        stdout_tail:
          description: StdoutTail and StderrTail are the last bytes of a stream that was cut.
          type: string
        stderr_tail:
          type: string
        stdout_bytes:
          description: StdoutBytes and StderrBytes count all that was written.
          type: integer
          format: int64
        stderr_bytes:
          type: integer
          format: int64
        truncated:
          description: Truncated is true only if a byte was dropped. It never means failure.
          type: boolean
        encoding:
          description: Encoding is that of the four output fields. It is left out for text.
          allOf: [{$ref: '#/components/schemas/Encoding'}]
        limits_hit:
          description: LimitsHit is what the sandbox ran out of meanwhile, even if the command exited 0.
          type: array
          items: {$ref: '#/components/schemas/Limit'}
        hits:
          description: Hits has the evidence for LimitsHit, and for a kill by the host's OOM killer, which is no limit of the sandbox.
          type: array
          items: {$ref: '#/components/schemas/Hit'}
        network_failure:
          description: NetworkFailure is denied or supervisor_away if the command failed, and the sandbox was kept from the network for that reason meanwhile.
          allOf: [{$ref: '#/components/schemas/NetworkVerdict'}]
        message:
          description: Message is one plain sentence, if anything went wrong.
          type: string
        duration_ms:
          type: integer
          format: int64
        usage:
          $ref: '#/components/schemas/Usage'
        session:
          description: Session is set for a command that ran in one.
          allOf: [{$ref: '#/components/schemas/SessionReport'}]
    Revision:
      description: A Revision holds the settings of a sandbox that can change, as they were from one time on.
      type: object
      required: [at, image]
      properties:
        at:
          type: string
          format: date-time
        operation:
          description: Operation is the id of the rebuild or reset that made its container, if one did.
          type: string
        image:
          type: string
        image_id:
          description: ImageID is the engine's id of that image, and ImageDigest the name by which a registry serves exactly it. Each is left out where the engine does not say.
          type: string
        image_digest:
          type: string
        from:
          description: From is the id of the snapshot that Image belongs to, if there is one.
          type: string
        limits:
          $ref: '#/components/schemas/Limits'
        allow:
          type: array
          items: {type: string}
    Sample:
      description: A Sample is a sandbox's use at one moment. A limit of zero means none.
      type: object
      required: [time, memory_bytes, memory_limit_bytes, pids, pid_limit, disk_bytes, disk_limit_bytes, cpu_percent, oom_kills, refused_forks]
      properties:
        time:
          type: string
          format: date-time
        sandbox:
          type: string
        memory_bytes:
          type: integer
          format: int64
        memory_limit_bytes:
          type: integer
          format: int64
        pids:
          type: integer
          format: int64
        pid_limit:
          type: integer
          format: int64
        disk_bytes:
          type: integer
          format: int64
        disk_limit_bytes:
          type: integer
          format: int64
        cpu_percent:
          description: CPUPercent is recent use, where 100 is one core.
          type: number
        oom_kills:
          type: integer
          format: int64
        refused_forks:
          type: integer
          format: int64
    Sandbox:
      description: A Sandbox is a sandbox's status. Reading it changes nothing.
      type: object
      required: [name, id, run_id, state, restarts, image, storage, resources, endpoints, spec, created_at, changed_at]
      properties:
        name:
          type: string
        id:
          description: ID is never reused, though a name may be. A route takes it in place of the name.
          type: string
        run_id:
          description: RunID covers the sandbox's life, in its history, logs and events.
          type: string
        state:
          $ref: '#/components/schemas/State'
        state_reason:
          description: StateReason also says why a running sandbox is not healthy.
          allOf: [{$ref: '#/components/schemas/Reason'}]
        health:
          $ref: '#/components/schemas/Health'
        fault:
          description: Fault is the worst of its whole life so far, and Cause says why, unless the fault is none.
          allOf: [{$ref: '#/components/schemas/Fault'}]
        cause:
          $ref: '#/components/schemas/Cause'
        hint:
          description: Hint is a command that works from this state.
          type: string
        step:
          description: Step is the hint as data.
          allOf: [{$ref: '#/components/schemas/Step'}]
        recovered_via:
          $ref: '#/components/schemas/Recovery'
        restarts:
          type: integer
        container:
          description: Container is the engine's name for it.
          type: string
        main:
          $ref: '#/components/schemas/Command'
        image:
          type: string
        storage:
          $ref: '#/components/schemas/Storage'
        resources:
          $ref: '#/components/schemas/SandboxResources'
        endpoints:
          $ref: '#/components/schemas/Endpoints'
        network:
          description: Network is set while a sandbox with network rules runs.
          allOf: [{$ref: '#/components/schemas/Network'}]
        spec:
          description: Spec has the defaults filled in and the environment's values masked.
          allOf: [{$ref: '#/components/schemas/Spec'}]
        origin:
          description: Origin is set if it was made from a snapshot, or reset to one.
          allOf: [{$ref: '#/components/schemas/Origin'}]
        workdir:
          description: WorkDir is where its commands start, if the engine says.
          type: string
        pool:
          description: Pool is set if it was made for a pool. CreatedAt is then when it was taken.
          allOf: [{$ref: '#/components/schemas/Membership'}]
        image_entrypoint:
          description: ImageEntrypoint is the entrypoint that the agent took the place of.
          type: array
          items: {type: string}
        not_run:
          description: NotRun is the image's ENTRYPOINT and CMD, if the sandbox was made without ImageCommand and the engine tells them.
          type: array
          items: {type: string}
        agent_version:
          type: string
        warnings:
          type: array
          items: {type: string}
        created_at:
          type: string
          format: date-time
        changed_at:
          description: ChangedAt is when it entered its state.
          type: string
          format: date-time
        expires_at:
          description: ExpiresAt is when the first of its TTL and timeouts runs out.
          type: string
          format: date-time
    SandboxResources:
      description: SandboxResources are a sandbox's limits and its latest use.
      type: object
      properties:
        memory_bytes:
          type: integer
          format: int64
        cpus:
          type: number
        pids:
          type: integer
          format: int64
        disk_bytes:
          type: integer
          format: int64
        shm_bytes:
          description: Shm is the size of /dev/shm, whose files count against the memory limit. The engines' default is 64 MiB. Only a create or a rebuild can set it.
          type: integer
          format: int64
        disk_enforcement:
          description: DiskEnforcement says how the disk limit is enforced, if there is one.
          allOf: [{$ref: '#/components/schemas/DiskEnforcement'}]
        disk_used_bytes:
          description: DiskUsed is the latest measure against a soft limit.
          type: integer
          format: int64
        use:
          description: Use is from the latest probe.
          allOf: [{$ref: '#/components/schemas/Resources'}]
    Session:
      description: A Session is a named, live shell.
      type: object
      required: [name, shell, cwd, created_at]
      properties:
        name:
          type: string
        shell:
          description: Shell is the path of the program.
          type: string
        pid:
          description: PID is left out while the shell has ended and no command has replaced it.
          type: integer
        user:
          type: string
        cwd:
          type: string
        created_at:
          type: string
          format: date-time
        no_terminal:
          description: NoTerminal is true if its commands have pipes instead of a terminal.
          type: boolean
        command_id:
          description: CommandID names the command that it is running, if any.
          type: string
        notice:
          description: Notice says what a user might not expect, such as that the shell is not bash.
          type: string
        startup_output:
          description: StartupOutput is what the startup files printed. Only the reply to creation has it.
          type: string
    SessionDefaults:
      description: SessionDefaults hold for every session of a sandbox, also those that are made on first use.
      type: object
      properties:
        startup_files:
          description: StartupFiles are sourced in order, before a session's own. In a [Spec], no files means the supervisor's default, and one empty name means none.
          type: array
          items: {type: string}
        no_terminal:
          description: NoTerminal is for the sessions whose request leaves it out. In a [Spec], left out means the supervisor's default.
          type: boolean
    SessionReport:
      description: A SessionReport says what became of the shell that a command ran in.
      type: object
      required: [name]
      properties:
        name:
          type: string
        fresh:
          description: Fresh is true if the shell was started for this command.
          type: boolean
        ended:
          description: Ended is true if the shell ended with this command. The next gets a fresh one.
          type: boolean
        syntax_error:
          description: SyntaxError is true if the shell could not parse the command.
          type: boolean
        notice:
          description: Notice says in a sentence what a person should know of the above.
          type: string
    SessionRequest:
      description: A SessionRequest makes a named, live shell.
      type: object
      required: [name]
      properties:
        name:
          type: string
        cwd:
          type: string
        env:
          type: object
          additionalProperties: {type: string}
        empty_env:
          description: EmptyEnv starts from no environment instead of the image's.
          type: boolean
        user:
          type: string
        no_terminal:
          description: NoTerminal gives commands pipes, so that programs print what they print outside a session. Left out, it is as in the sandbox's [SessionDefaults].
          type: boolean
        bashrc:
          description: Bashrc has bash first read /etc/bash.bashrc and ~/.bashrc, where they exist, as it does for a person.
          type: boolean
        startup_files:
          description: StartupFiles are sourced in order, after the sandbox's. One that fails does not fail the session.
          type: array
          items: {type: string}
        startup_timeout_ms:
          description: StartupTimeout bounds them. Zero means the agent's default.
          type: integer
          format: int64
    SignalRequest:
      description: A SignalRequest signals a command's process group, as a terminal would.
      type: object
      required: [signal]
      properties:
        signal:
          description: Signal is a name, with or without SIG, or a number.
          type: string
    Snapshot:
      description: A Snapshot is all of a sandbox's files at one instant, with its settings. It holds no process, and nothing of a host mount or a tmpfs.
      type: object
      required: [id, state, sandbox, sandbox_id, created_at, image, size_bytes, users, spec]
      properties:
        name:
          description: Name is empty for the snapshot that a fork took, and for a removed one that is still in use. Such a snapshot goes with its last user.
          type: string
        id:
          description: ID is never reused, though a name may be. It is taken wherever the name is.
          type: string
        state:
          $ref: '#/components/schemas/SnapshotState'
        sandbox:
          description: Sandbox and SandboxID are those of the sandbox that it was taken from.
          type: string
        sandbox_id:
          type: string
        created_at:
          type: string
          format: date-time
        image:
          description: Image is the engine's name for the image that holds its files.
          type: string
        size_bytes:
          description: Size counts what it adds to the image of the sandbox that it was taken from.
          type: integer
          format: int64
        users:
          description: Users are the names of the sandboxes that were made from it or reset to it.
          type: array
          items: {type: string}
        spec:
          description: Spec has the settings that a sandbox made from it starts with, and the environment's values masked.
          allOf: [{$ref: '#/components/schemas/Spec'}]
        warnings:
          description: Warnings name what it lacks of the sandbox's files and settings.
          type: array
          items: {type: string}
    SnapshotRequest:
      description: A SnapshotRequest takes a snapshot of a sandbox.
      type: object
      required: [name]
      properties:
        name:
          type: string
    SnapshotState:
      description: A SnapshotState says whether a snapshot can be used.
      type: string
      enum:
        - ready
        - missing
    Spec:
      description: A Spec is what a sandbox is made from. A zero limit takes the supervisor's default.
      type: object
      required: [name, image]
      properties:
        name:
          type: string
        image:
          type: string
        from:
          description: From is the name or id of a snapshot to start from, in place of an image. Each other field that is set overrides the snapshot's setting, and Env and Labels are added to its own. A status shows the id.
          type: string
        command:
          description: Command is the main command, run each time the sandbox starts.
          type: array
          items: {type: string}
        limits:
          $ref: '#/components/schemas/Limits'
        tmpfs:
          type: array
          items: {$ref: '#/components/schemas/Tmpfs'}
        mounts:
          type: array
          items: {$ref: '#/components/schemas/Mount'}
        network:
          type: string
        user:
          type: string
        env:
          type: object
          additionalProperties: {type: string}
        labels:
          type: object
          additionalProperties: {type: string}
        storage:
          $ref: '#/components/schemas/Storage'
        recover:
          $ref: '#/components/schemas/Recover'
        pull:
          $ref: '#/components/schemas/Pull'
        ttl_ms:
          description: TTL ends the sandbox this long after it was created or last started by request.
          type: integer
          format: int64
        idle_timeout_ms:
          description: IdleTimeout ends it after this long with no call and no running command.
          type: integer
          format: int64
        on_expiry:
          $ref: '#/components/schemas/OnExpiry'
        delete_after_ms:
          description: DeleteAfter deletes the sandbox once it has been stopped for this long.
          type: integer
          format: int64
        orphan_timeout_ms:
          description: OrphanTimeout ends it after this long with no call, even if commands run. A client that waits for a command keeps a call open, so this ends a sandbox whose client has died.
          type: integer
          format: int64
        wait_healthy:
          description: WaitHealthy makes a create, start or rebuild succeed only once the health command has.
          type: boolean
        health_command:
          description: HealthCommand is shell text that must succeed for the sandbox to be healthy.
          type: string
        sessions:
          description: Sessions holds for every session of the sandbox.
          allOf: [{$ref: '#/components/schemas/SessionDefaults'}]
        workspace:
          description: 'Workspace is the directory that is kept: an absolute path, or "workdir" for the image''s WORKDIR, which is replaced by its path once the image is known. It starts with the image''s files. The default is /workspace.'
          type: string
        image_command:
          description: ImageCommand makes the image's ENTRYPOINT and CMD the main command; Command then replaces the CMD. The image's HEALTHCHECK is the health command, unless one is given.
          type: boolean
        cpu_env:
          description: CPUEnv sets the variables from which nproc, build tools and numeric libraries take their number of workers to the CPU limit, rounded up.
          type: boolean
        replay_of:
          description: ReplayOf names the sandbox whose history this one repeats. Such a sandbox is in no report.
          type: string
        allow:
          description: Allow holds the network rules, and implies the network "none". An empty list allows nothing, and names each refusal. A rule is HOST or *.DOMAIN, for ports 80 and 443; a CIDR, or * for every public address, for all ports; any of those with :PORT; HOST:PORT=ADDR:PORT; or HOST:PORT=sandbox/NAME:PORT.
          type: array
          items: {type: string}
        runtime:
          description: Runtime names the engine's container runtime to run it with, such as gVisor's "runsc". On Kubernetes it is a RuntimeClass. The default is the engine's own.
          type: string
    Stalls:
      description: 'Stalls is the kernel''s pressure stall information: the percentage of the last ten seconds in which some process waited for each resource.'
      type: object
      required: [cpu, memory, io]
      properties:
        cpu:
          type: number
        memory:
          type: number
        io:
          type: number
    State:
      description: A State is where a sandbox stands.
      type: string
      enum:
        - pending
        - running
        - paused
        - stopping
        - stopped
        - crashed
        - quarantined
        - failed
        - missing
        - unknown
        - deleting
        - deleted
    Step:
      description: A Step is a hint as data, for a program that takes the step or words it in its own way. Only the fields that its action needs are set.
      type: object
      required: [action]
      properties:
        action:
          $ref: '#/components/schemas/Action'
        sandbox:
          description: Sandbox is a name, or the id of a deleted sandbox.
          type: string
        id:
          description: ID names the command or the operation.
          type: string
        path:
          description: Path is the directory to list, the file to remove, or the file to write a backup to.
          type: string
        limits:
          description: Limits are those to change.
          allOf: [{$ref: '#/components/schemas/Limits'}]
        keep:
          description: Keep and Force are as in [RebuildRequest].
          type: array
          items: {type: string}
        force:
          type: boolean
        allow:
          description: Allow is all the network rules that the sandbox is to have.
          type: array
          items: {type: string}
        since:
          description: Since and Until bound what is listed or searched.
          type: string
          format: date-time
        until:
          type: string
          format: date-time
        logs:
          description: Logs, Keywords, Filters and Last are as in [LogQuery].
          type: array
          items: {type: string}
        keywords:
          type: array
          items: {type: string}
        filters:
          type: array
          items: {type: string}
        last:
          type: integer
        note:
          description: Note says what the step does or costs, as a clause that names no command.
          type: string
        then:
          description: Then is a step to take once this one has worked.
          allOf: [{$ref: '#/components/schemas/Step'}]
    Storage:
      description: Storage says where the workspace lives.
      type: string
      enum:
        - persistent
        - ephemeral
    Stream:
      description: A Stream is one of a command's two outputs.
      type: string
      enum:
        - stdout
        - stderr
    SupervisorHealth:
      description: SupervisorHealth is a supervisor's answer to a probe.
      type: object
      required: [health, version, driver, namespace]
      properties:
        health:
          description: Health is degraded while the engine cannot be asked or recording fails.
          allOf: [{$ref: '#/components/schemas/Health'}]
        problems:
          type: array
          items: {type: string}
        version:
          type: string
        driver:
          type: string
        namespace:
          type: string
    Suspect:
      description: A Suspect is a command that may have caused an incident.
      type: object
      required: [id, command, why]
      properties:
        id:
          description: ID is the command's, or the request's for an upload.
          type: string
        command:
          type: string
        why:
          type: string
    TakeRequest:
      description: A TakeRequest takes one sandbox out of a pool.
      type: object
      properties:
        id:
          description: ID makes a retry safe. A request with the id of an earlier one, to the same pool, gets that one's sandbox until it is deleted.
          type: string
        labels:
          description: Labels are added to those of the pool's spec.
          type: object
          additionalProperties: {type: string}
        orphan_timeout_ms:
          description: OrphanTimeout is as in [Spec], for a pool whose spec has none. The sandbox is then deleted when it expires.
          type: integer
          format: int64
    Tmpfs:
      description: A Tmpfs is a file system in memory. What it holds counts against the memory limit.
      type: object
      required: [path, size_bytes]
      properties:
        path:
          type: string
        size_bytes:
          type: integer
          format: int64
    Unsaved:
      description: Unsaved describes the files that were made, changed or removed under the directory that commands start in, and that lie outside the workspace. No backup has them, and a rebuild drops them.
      type: object
      required: [count]
      properties:
        directory:
          description: Dir is where commands start. It is empty if nothing would be left out.
          type: string
        count:
          description: Count is zero beside a Dir if the files could not be examined.
          type: integer
        examples:
          description: Examples are the first few, relative to Dir. One that ends in "/" is a directory that lost an entry or is new.
          type: array
          items: {type: string}
        message:
          description: Message says all this as a clause.
          type: string
    UpdateRequest:
      description: An UpdateRequest changes a sandbox in place. A zero limit keeps its setting.
      type: object
      properties:
        limits:
          $ref: '#/components/schemas/Limits'
        labels:
          description: Labels are added to the sandbox's, after those with the keys in RemoveLabels have been removed.
          type: object
          additionalProperties: {type: string}
        remove_labels:
          type: array
          items: {type: string}
    Upload:
      description: An Upload is data that a call sent into a sandbox.
      type: object
      required: [size_bytes, kept]
      properties:
        size_bytes:
          type: integer
          format: int64
        kept:
          description: Kept is false if it was too large to keep for replay.
          type: boolean
        data:
          description: Data is set only in an export.
          type: string
          format: byte
    Usage:
      description: Usage is what a command and its descendants measurably used.
      type: object
      required: [cpu_ms, peak_memory_bytes, peak_processes, written_bytes]
      properties:
        cpu_ms:
          type: integer
          format: int64
        peak_memory_bytes:
          type: integer
          format: int64
        peak_processes:
          type: integer
        written_bytes:
          type: integer
          format: int64
    Verdict:
      description: A Verdict says how a replayed step compares with its record.
      type: string
      enum:
        - planned
        - same
        - differs
        - skipped
        - not_compared
    Watch:
      description: A Watch collects the changes in a directory until they are read. It ends when its sandbox stops.
      type: object
      required: [id, path]
      properties:
        id:
          type: string
        path:
          description: Path is the directory's absolute path.
          type: string
    WindowSize:
      description: A WindowSize is the size of a terminal in characters.
      type: object
      required: [rows, cols]
      properties:
        rows:
          type: integer
        cols:
          type: integer
