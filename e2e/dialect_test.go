package e2e

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const dialectToken = "dialect-token"

// A dialectClient calls an agent as ROCK's or SWE-ReX's client would.
type dialectClient struct {
	agent  *harness.Agent
	header http.Header
}

func (d dialectClient) with(name, value string) dialectClient {
	d.header = maps.Clone(d.header)
	d.header[name] = []string{value}
	return d
}

func (d dialectClient) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return (&net.Dialer{}).DialContext(ctx, "unix", d.agent.Socket)
}

// A dialectReply holds each field as JSON text, by its dotted path.
type dialectReply struct {
	status int
	fields map[string]string
}

func (r dialectReply) add(path string, raw json.RawMessage) {
	r.fields[path] = string(bytes.TrimSpace(raw))
	var object map[string]json.RawMessage
	if json.Unmarshal(raw, &object) == nil {
		for name, value := range object {
			r.add(strings.TrimPrefix(path+"."+name, "."), value)
		}
	}
}

func (d dialectClient) send(t *testing.T, route, body string) dialectReply {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req := harness.Must(http.NewRequestWithContext(harness.Context(t), method, "http://agent"+path, strings.NewReader(body)))(t)
	req.Header = d.header
	resp, err := (&http.Transport{DialContext: d.dial, DisableKeepAlives: true}).RoundTrip(req)
	harness.Check(t, err)
	defer resp.Body.Close()
	if media := resp.Header.Get("Content-Type"); media != "application/json" {
		t.Errorf("%s: the reply is %s", route, media)
	}
	reply := dialectReply{status: resp.StatusCode, fields: map[string]string{}}
	reply.add("", harness.Must(io.ReadAll(resp.Body))(t))
	return reply
}

// expect checks a reply's status, and each want, which is PATH=JSON or PATH~REGEXP.
func (d dialectClient) expect(t *testing.T, route, body string, status int, wants ...string) {
	t.Helper()
	reply := d.send(t, route, body)
	if reply.status != status {
		t.Errorf("%s %.200s: status %d, want %d: %.500s", route, body, reply.status, status, reply.fields[""])
		return
	}
	for _, want := range wants {
		at := strings.IndexAny(want, "=~")
		got := reply.fields[want[:at]]
		if want[at] == '=' && got != want[at+1:] || want[at] == '~' && !regexp.MustCompile(want[at+1:]).MatchString(got) {
			t.Errorf("%s %.200s: want %s in %.500s", route, body, want, reply.fields[""])
		}
	}
}

// raises checks the exception under both servers' keys.
func (d dialectClient) raises(t *testing.T, route, body, class, message string, wants ...string) {
	t.Helper()
	rock, rex := class, class
	if !strings.Contains(class, ".") {
		rock, rex = "rock.rocklet.exceptions."+class, "swerex.exceptions."+class
	}
	d.expect(t, route, body, 511, append(wants,
		`rockletexception.class_path="`+rock+`"`, `swerexception.class_path="`+rex+`"`, `swerexception.traceback=""`,
		"swerexception.extra_info~^{", "swerexception.message~"+message, "rockletexception.message~"+message)...)
}

// form returns a client and a body for /upload. The parts are names and values, in the order to send them.
func (d dialectClient) form(t *testing.T, parts ...string) (dialectClient, string) {
	var body bytes.Buffer
	w := multipart.NewWriter(&body)
	for i := 0; i < len(parts); i += 2 {
		create := w.CreateFormField
		if parts[i] == "file" {
			create = func(name string) (io.Writer, error) { return w.CreateFormFile(name, "upload") }
		}
		harness.Must(io.WriteString(harness.Must(create(parts[i]))(t), parts[i+1]))(t)
	}
	harness.Check(t, w.Close())
	return d.with("Content-Type", w.FormDataContentType()), body.String()
}

func dialectRun(session, command, more string) string {
	return fmt.Sprintf(`{"action_type":"bash","session":%q,"command":%q%s}`, session, command, more)
}

func dialectSession(session, more string) string {
	return fmt.Sprintf(`{"session_type":"bash","session":%q%s}`, session, more)
}

func TestDialectRoutes(t *testing.T) {
	t.Parallel()
	agent := harness.StartAgent(t, harness.Debian, harness.AgentOptions{
		Token: dialectToken, Limits: proto.Limits{Memory: 192 << 20}, DockerFlags: []string{"--env", "FROM_IMAGE=yes"},
	})
	rex := dialectClient{agent, http.Header{"Content-Type": {"application/json"}, "X-API-Key": {dialectToken}}}
	rock := rex.with("sandbox_id", "")
	const create, run, end, execute = "POST /create_session", "POST /run_in_session", "POST /close_session", "POST /execute"

	t.Run("access and routing", func(t *testing.T) {
		rex.expect(t, "GET /", "", 200, `={"message":"hello world"}`)
		rex.expect(t, "GET /is_alive", "", 200, `={"is_alive":true,"message":""}`)
		rex.expect(t, "GET /nothing", "", 404, `detail="Not Found"`)
		rex.expect(t, "GET /execute", "", 405, `detail="Method Not Allowed"`)
		for _, path := range []string{
			"/", "//is_alive", "/create_session", "/run_in_session", "/close_session", "/execute", "/read_file", "/write_file",
			"/upload", "/close", "/get_statistics", "/portforward?port=8000", "/env/list", "/nothing",
		} {
			for _, method := range []string{"GET ", "POST "} {
				dialectClient{agent, http.Header{"sandbox_id": {"x"}}}.expect(t, method+path, "", 403, `detail="Not authenticated"`)
				rex.with("X-API-Key", "wrong").expect(t, method+path, "", 401, `detail="Invalid API Key"`)
			}
		}
		for _, verb := range []string{"make", "reset", "step", "close", "list"} {
			rock.raises(t, "POST /env/"+verb, "{}", "builtins.ModuleNotFoundError", "No module named 'gem'")
		}
		rock.expect(t, "GET /get_statistics", "", 200, `cpu~^\d`, `mem~^([1-9]|0\.[1-9])`, `disk~^\d`, `disk_log_percent~^\d`, "disk_dind_percent=0", `net~^\d`)
	})

	t.Run("validation", func(t *testing.T) {
		rex.with("Content-Type", "text/plain").expect(t, execute, `{"command":"true"}`, 422, `detail~"loc":\["body"\]`)
		rex.expect(t, execute, `{"command":`, 422, "detail~json_invalid")
		rex.expect(t, execute, `{}`, 422, `detail=[{"type":"missing","loc":["body","command"],"msg":"Field required","input":null}]`)
		rex.expect(t, create, `{}`, 422, "detail~session_type")
		rex.expect(t, end, `{"session_type":"zsh"}`, 422, "detail~literal_error")
		rex.expect(t, run, `{"command":"true"}`, 422, "detail~action_type")
		rex.expect(t, execute, `{"command":"true","timeout":"60","shell":"false","cwd":null,"unknown":1}`, 200, "exit_code=0")
	})

	t.Run("execute", func(t *testing.T) {
		rex.expect(t, execute, `{"command":"printf 'a\\377\\r\\n'; echo e >&2; exit 3","shell":true}`, 200,
			`stdout="a\\xff\r\n"`, `stderr="e\n"`, "exit_code=3", `outcome="exited"`, "limits_hit=[]", "truncated=false")
		rex.expect(t, execute, `{"command":["sh","-c","echo a; echo b >&2; echo c"],"merge_output_streams":true}`, 200, `stdout="a\nb\nc\n"`, `stderr=""`)
		rex.expect(t, execute, `{"command":"kill -TERM $$","shell":true}`, 200, "exit_code=-15", `outcome="signaled"`)
		rex.expect(t, execute, `{"command":"sleep 600 & echo left","shell":true}`, 200, `stdout="left\n"`)
		rex.expect(t, execute, `{"command":["/usr/bin/env"],"env":{"A":"1"}}`, 200, `stdout="A=1\n"`)
		rex.expect(t, execute, `{"command":["env"],"env":{"A":"1"},"sandbox_id":"x"}`, 200, "stdout~A=1", "stdout~FROM_IMAGE=yes")
		rex.expect(t, execute, `{"command":"seq 900000","shell":true}`, 200, "truncated=true", `stdout~^"1\\n2\\n.*bytes of output were cut here.*900000\\n"$`)
		rex.expect(t, execute, `{"command":["python3","-c","b'x' * (1 << 30)"]}`, 200, "exit_code=-9", `outcome="oom_killed"`, `limits_hit=["memory"]`, "notice~192 MiB")
		rex.raises(t, execute, `{"command":"echo out; exit 2","shell":true,"check":true,"error_msg":"setup"}`, "NonZeroExitCodeError", `^"setup: .*failed with exit code 2.*'out\\\\n'`)
		rock.raises(t, execute, `{"command":["sleep","600"],"timeout":0.1}`, "CommandTimeoutError", "0.1 seconds")
		rex.raises(t, execute, `{"command":"seq 90000; exit 1","shell":true,"check":true}`, "NonZeroExitCodeError", `'1\\\\n2\\\\n.*90000\\\\n'`)
		rex.raises(t, execute, `{"command":"echo hi"}`, "builtins.FileNotFoundError", `^"\[Errno 2\] No such file or directory: 'echo hi'"$`)
		rex.raises(t, execute, `{"command":"true","cwd":"/none"}`, "builtins.FileNotFoundError", `'/none'`)
		rex.raises(t, execute, `{"command":"/etc/passwd"}`, "builtins.PermissionError", `Errno 13`)
		rex.raises(t, execute, `{"command":[]}`, "builtins.IndexError", "index out of range")
	})

	t.Run("a repeated request runs once", func(t *testing.T) {
		for _, id := range []string{"a", "a", "b c", "a"} {
			rex.with("X-Request-ID", id).expect(t, execute, `{"command":"echo x >>/tmp/once","shell":true}`, 200)
		}
		if got := agent.Sh(t, "cat /tmp/once"); got != "x\nx\n" {
			t.Errorf("two ids wrote %q", got)
		}
		for range 2 {
			rex.with("X-Request-ID", "make").expect(t, create, dialectSession("twice", ""), 200)
		}
	})

	t.Run("sessions", func(t *testing.T) {
		agent.Sh(t, "echo 'echo sourced; V=kept' >/tmp/rc; echo 'sleep 600' >/tmp/slow")
		rex.expect(t, create, dialectSession("my shell", `,"startup_source":["/tmp/rc","/tmp/none"],"startup_timeout":120`), 200, `output~sourced\\n.*/tmp/none`, `session_type="bash"`)
		rex.raises(t, create, dialectSession("my shell", ""), "SessionExistsError", "session my shell already exists")
		rex.raises(t, create, dialectSession("slow", `,"startup_source":["/tmp/slow"],"startup_timeout":0.2`), "pexpect.exceptions.TIMEOUT", ".")
		rex.expect(t, run, dialectRun("my shell", "echo $V; printf '\\033[31m%s\\033[0m\\t\\377\\n' $FROM_IMAGE", ""), 200,
			`output="kept\nyes\t\\xff\n"`, "exit_code=0", `expect_string="SHELLPS1PREFIX"`, `failure_reason=""`, `session_type="bash"`)
		rock.expect(t, run, dialectRun("my shell", "echo a; echo b", ""), 200, `output="a\r\nb"`)
		rex.expect(t, run, dialectRun("my shell", "(exit 4)", `,"check":"silent"`), 200, "exit_code=4")
		rex.expect(t, run, dialectRun("my shell", "", `,"check":"silent"`), 200, "exit_code=4", `output=""`)
		rex.expect(t, run, dialectRun("my shell", "false", `,"check":"ignore"`), 200, "exit_code=null")
		rex.raises(t, run, dialectRun("my shell", "echo why; false", ""), "NonZeroExitCodeError", `failed with exit code 1.*'why\\\\n'`)
		rex.raises(t, run, dialectRun("my shell", "(a", ""), "BashIncorrectSyntaxError", "syntax error", `swerexception.extra_info.bash_stdout=""`, "swerexception.extra_info.bash_stderr~syntax")
		rex.raises(t, run, dialectRun("my shell", "sleep 600; echo old", `,"timeout":0.2`), "CommandTimeoutError", "0.2 seconds.*sleep 600")
		rex.expect(t, run, dialectRun("my shell", "echo $V", ""), 200, `output="kept\n"`)
		rex.expect(t, run, dialectRun("my shell", "exit 5", `,"check":"silent"`), 200, "exit_code=5", "failure_reason~shell")
		rex.expect(t, run, dialectRun("my shell", "echo back", ""), 200, `output="back\n"`)
		rex.expect(t, end, dialectSession("my shell", ""), 200, `={"session_type":"bash"}`)
		rex.raises(t, end, dialectSession("my shell", ""), "SessionDoesNotExistError", "session 'my shell' does not exist")
		rex.raises(t, run, dialectRun("my shell", "true", ""), "SessionDoesNotExistError", "does not exist")

		rock.expect(t, create, dialectSession("bare", `,"env":{"A":"1"},"remote_user":"nobody"`), 200)
		rock.expect(t, run, dialectRun("bare", "echo $A,$FROM_IMAGE,$UID", ""), 200, `output="1,,65534"`)
		rock.expect(t, create, dialectSession("full", `,"env_enable":true`), 200)
		rock.expect(t, run, dialectRun("full", "echo $FROM_IMAGE", ""), 200, `output="yes"`)
	})

	t.Run("interactive programs", func(t *testing.T) {
		const repl, interrupt = `,"is_interactive_command":true,"expect":[">{3} "]`, `{"action_type":"bash_interrupt","session":"repl"}`
		rex.expect(t, create, dialectSession("repl", ""), 200)
		rex.expect(t, run, dialectRun("repl", "python3 -q", repl), 200, "exit_code=0", `expect_string=">{3} "`)
		rock.expect(t, run, dialectRun("repl", "6 * 7", repl), 200, `output="42"`, `expect_string=">>> "`)
		rex.raises(t, run, dialectRun("repl", "1", `,"is_interactive_command":true,"expect":["never"],"timeout":0.1`), "CommandTimeoutError", "0.1 seconds")
		rex.raises(t, run, dialectRun("repl", "ls", ""), "builtins.RuntimeError", "still running 'python3 -q'")
		rex.expect(t, run, dialectRun("repl", "quit()\n", `,"is_interactive_quit":true`), 200, "exit_code=0", `expect_string="SHELLPS1PREFIX"`)
		rex.expect(t, run, dialectRun("repl", "echo before; echo READY; sleep 600", `,"expect":["READY"]`), 200, `output="before\n"`, `expect_string="READY"`)
		rex.expect(t, run, interrupt, 200, "exit_code=0", `output="\n"`)
		rex.expect(t, run, interrupt, 200, "exit_code=0", `output=""`)
		rex.raises(t, run, dialectRun("repl", "echo so far; sleep 600", `,"expect":["never"],"timeout":0.2`), "CommandTimeoutError", "0.2 seconds")
		rex.raises(t, run, dialectRun("repl", "touch /tmp/never", `,"expect":["(?=x)"]`), "builtins.ValueError", "RE2")
		rex.expect(t, run, dialectRun("repl", "test ! -e /tmp/never", ""), 200)
		rex.expect(t, run, dialectRun("repl", "echo end", `,"expect":["never"]`), 200, `output="end\n"`, "exit_code=0")
	})

	t.Run("a command that is ended from outside has no status", func(t *testing.T) {
		go func() {
			for t.Context().Err() == nil {
				if _, err := agent.Kill(t.Context(), "doomed", proto.KillRequest{}); err == nil {
					return
				}
			}
		}()
		rex.with("X-Request-ID", "doomed").raises(t, execute, `{"command":["sleep","600"]}`, "NoExitCodeError", "has no exit code", `swerexception.extra_info.outcome="canceled"`)
	})

	t.Run("close", func(t *testing.T) {
		rex.expect(t, create, dialectSession("closing", ""), 200)
		rex.expect(t, run, dialectRun("closing", "nohup sleep 777 </dev/null >/dev/null 2>&1 & disown; until pgrep -fx 'sleep 777' >/dev/null; do :; done", ""), 200)
		rex.with("Content-Type", "").expect(t, "POST /close", "", 200, "={}")
		rex.raises(t, run, dialectRun("closing", "true", ""), "builtins.RuntimeError", "shell not initialized")
		rex.expect(t, end, dialectSession("closing", ""), 200)
		agent.Sh(t, "pgrep -fx 'sleep 777'")
	})

	t.Run("files", func(t *testing.T) {
		const read = "POST /read_file"
		rex.expect(t, "POST /write_file", `{"path":"/tmp/a/b/é.txt","content":"x\r\n\ty"}`, 200, `={"success":true,"message":""}`)
		rex.expect(t, read, `{"path":"/tmp/a/b/é.txt","encoding":null}`, 200, `content="x\n\ty"`)
		agent.Sh(t, `printf 'caf\351' >/tmp/latin; truncate -s 17M /tmp/big`)
		rex.expect(t, read, `{"path":"/tmp/latin","encoding":"latin-1"}`, 200, `content="café"`)
		rex.expect(t, read, `{"path":"/tmp/latin","errors":"ignore"}`, 200, `content="caf"`)
		rex.raises(t, read, `{"path":"/tmp/latin"}`, "builtins.UnicodeDecodeError", "byte 0xe9 in position 3")
		rex.raises(t, read, `{"path":"/tmp/latin","encoding":"nope"}`, "builtins.LookupError", "unknown encoding: nope")
		rex.raises(t, read, `{"path":"~/none"}`, "builtins.FileNotFoundError", "'~/none'")
		rex.raises(t, read, `{"path":"/tmp"}`, "builtins.IsADirectoryError", `\[Errno 21\] Is a directory: '/tmp'`)
		rex.raises(t, read, `{"path":"/tmp/big"}`, "builtins.OSError", "16 MiB")

		// JSON makes each of these bytes six, which together would not fit in the sandbox twice.
		agent.Sh(t, "truncate -s 16M /tmp/big")
		if got := rex.send(t, read, `{"path":"/tmp/big"}`).fields["content"]; len(got) != 6<<24+len(`""`) {
			t.Errorf("the content has %d bytes: %.100s", len(got), got)
		}
		if peak := (agentBox{Agent: agent}).peakMemory(t); peak > 80<<20 {
			t.Errorf("the agent's memory peaked at %d MiB", peak>>20)
		}
	})

	t.Run("upload", func(t *testing.T) {
		const upload = "POST /upload"
		c, body := rex.form(t, "file", strings.Repeat("x", 3<<20), "target_path", "/tmp/up/new/big", "unzip", "False")
		c.expect(t, upload, body, 200, `={"success":true,"message":"","file_name":"big"}`)
		c, body = rock.form(t, "target_path", "/tmp/up", "file", "inside")
		c.expect(t, upload, body, 200)

		var archive bytes.Buffer
		w := zip.NewWriter(&archive)
		for _, name := range []string{"d/one", "../../two"} {
			harness.Must(io.WriteString(harness.Must(w.Create(name))(t), name))(t)
		}
		harness.Check(t, w.Close())
		c, body = rex.form(t, "file", archive.String(), "target_path", "/tmp/up/z", "unzip", "true")
		c.expect(t, upload, body, 200)
		if got, want := agent.Sh(t, `cd /tmp/up; find . -type f -printf '%P %s\n' | sort`), "new/big 3145728\ntemp_file_transfer 6\nz/d/one 5\nz/two 9\n"; got != want {
			t.Errorf("the uploads left\n%swant\n%s", got, want)
		}
		c, body = rex.form(t, "file", "plain", "target_path", "/tmp/up/bad", "unzip", "true")
		c.raises(t, upload, body, "zipfile.BadZipFile", "not a zip file")
		c, body = rex.form(t, "file", "plain")
		c.expect(t, upload, body, 422, "detail~target_path")
	})

	t.Run("portforward", func(t *testing.T) {
		script := `import socket; s = socket.create_server(("127.0.0.1", 7001)); print("up", flush=True); c = s.accept()[0]; c.send(c.recv(99).upper())`
		server := harness.Must(agent.Detach(harness.Context(t), proto.ExecRequest{Argv: []string{"python3", "-c", script}}))(t)
		harness.Must(agent.Expect(harness.Context(t), server.ID, proto.ExpectRequest{Patterns: []string{"up"}, Timeout: proto.MillisOf(harness.WaitLimit)}))(t)
		open := func(port int) *websocket.Conn {
			ws, resp, err := (&websocket.Dialer{NetDialContext: rock.dial}).Dial(fmt.Sprint("ws://agent/portforward?port=", port), rock.header)
			harness.Check(t, err)
			t.Cleanup(func() { _, _ = ws.Close(), resp.Body.Close() })
			return ws
		}
		ws := open(7001)
		harness.Check(t, ws.WriteMessage(websocket.BinaryMessage, []byte("ping")))
		if _, got, err := ws.ReadMessage(); string(got) != "PING" {
			t.Errorf("got %q, %v", got, err)
		}
		for code, ws := range map[int]*websocket.Conn{1000: ws, 1008: open(80), 1011: open(7002)} {
			var err error
			for err == nil {
				_, _, err = ws.ReadMessage()
			}
			if !websocket.IsCloseError(err, code) {
				t.Errorf("got %v, want close code %d", err, code)
			}
		}
	})
}

// ROCK and SWE-ReX start their servers from a shell, so here too the agent is not PID 1.
func TestDialectProgramNames(t *testing.T) {
	t.Parallel()
	box := harness.StartAgent(t, harness.Debian, harness.AgentOptions{})
	box.Sh(t, "ln -s "+harness.AgentPath+" /usr/local/bin/rocklet; ln -s "+harness.AgentPath+" /usr/local/bin/swerex-remote")
	start := func(script string) {
		harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{Script: script}))(t)
	}
	prints := func(script, pattern string) {
		t.Helper()
		harness.Eventually(t, script, func() error {
			if got := box.Do(t, proto.ExecRequest{Script: script}); !regexp.MustCompile(pattern).MatchString(got.Stdout + got.Stderr) {
				return fmt.Errorf("printed %q, want %s", got.Stdout+got.Stderr, pattern)
			}
			return nil
		})
	}
	// No header tells the dialect, so the program's name or the setting does.
	const probe = `curl -s -H 'Content-Type: application/json' -d '{"command":"echo ${PATH:+path}$A $PWD ${HOSTNAME:-replaced}","shell":true,"env":{"A":"1"}}' `

	prints("rocklet -v; swerex-remote --version", `^1\.2\.17\n1\.4\.0\n$`)
	prints("swerex-remote 2>&1; echo status $?", `(?s)needs a token: give --auth-token.*status 125`)
	prints(harness.AgentPath+" --listen tcp://127.0.0.1:7000 2>&1; echo status $?", `(?s)needs a token.*status 125`)

	start("cd /srv; ROCK_LOGGING_PATH=/tmp/logs exec rocklet --host 127.0.0.1 --port 22555 2>/tmp/rocklet.err")
	prints(probe+"127.0.0.1:22555/execute", `"path1 /srv [0-9a-f]{12}\\n"`)
	prints("cat /tmp/rocklet.err", "has no token")
	prints("cd /tmp/logs; grep -c started rocklet.log; grep -c /execute access.log; grep -c exited command.log", `^1\n[1-9]\n[1-9]\n$`)

	start("ROCK_LOGGING_PATH=/tmp/named ROCK_LOGGING_FILE_NAME=mine.log exec rocklet --host 127.0.0.1 --port 22557")
	prints("cat /tmp/named/mine.log", "started")
	prints("ROCK_LOGGING_LEVEL=loud rocklet 2>&1", "want DEBUG, INFO")

	start("exec swerex-remote --auth-token t")
	prints(probe+"-H 'Authorization: Bearer t' 127.0.0.1:8000/execute", `replaced`)
	prints("curl -s 127.0.0.1:8000/is_alive", "Not authenticated")

	start("BULKHEAD_DIALECT=swerex-remote exec rocklet --host 127.0.0.1 --port 22556 >/tmp/rocklet.out")
	prints(probe+"-H 'sandbox_id: x' 127.0.0.1:22556/execute", `replaced`)
	prints("cat /tmp/rocklet.out", `"path":"/execute"`)
}
