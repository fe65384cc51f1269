package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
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

const rockBase = "://rock/apis/envs/sandbox/v1"

// A rockCaller calls ROCK's admin API about one sandbox, whose id stands in for $ID in routes, bodies and patterns.
type rockCaller struct {
	sup *harness.Supervisor
	id  string
}

func (c rockCaller) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(c.sup.Address, "unix://"))
}

// send returns the reply's status code and its body, as in `200 {"status":...}`.
func (c rockCaller) send(t *testing.T, route, media string, body io.Reader) string {
	t.Helper()
	method, path, _ := strings.Cut(strings.ReplaceAll(route, "$ID", c.id), " ")
	req := harness.Must(http.NewRequestWithContext(harness.Context(t), method, "http"+rockBase+path, body))(t)
	req.Header = http.Header{"Content-Type": {media}, "X-Experiment-Id": {c.id}}
	resp, err := (&http.Transport{DialContext: c.dial, DisableKeepAlives: true}).RoundTrip(req)
	harness.Check(t, err)
	defer resp.Body.Close()
	return fmt.Sprintf("%d %s", resp.StatusCode, harness.Must(io.ReadAll(resp.Body))(t))
}

func (c rockCaller) try(t *testing.T, route, fields, pattern string) ([]string, error) {
	t.Helper()
	var body string
	if strings.HasPrefix(route, "POST") {
		body = strings.ReplaceAll(`{`+strings.TrimSuffix(`"sandbox_id": "$ID",`+fields, ",")+`}`, "$ID", c.id)
	}
	reply := c.send(t, route, "application/json", strings.NewReader(body))
	match := regexp.MustCompile(strings.ReplaceAll(pattern, "$ID", c.id)).FindStringSubmatch(reply)
	if match == nil {
		return nil, fmt.Errorf("%s %s gave\n%s\nwhich should match %s", route, body, reply, pattern)
	}
	return match, nil
}

func (c rockCaller) expect(t *testing.T, route, fields, pattern string) []string {
	t.Helper()
	return harness.Must(c.try(t, route, fields, pattern))(t)
}

func (c rockCaller) await(t *testing.T, route, fields, pattern string) {
	t.Helper()
	harness.Eventually(t, pattern, func() error {
		_, err := c.try(t, route, fields, pattern)
		return err
	})
}

const (
	rockSuccess = `^200 \{"status":"Success","message":null,"error":null,"result":`
	rockFailed  = `^200 \{"status":"Failed","message":null,"error":"`
	rockStatus  = "GET /get_status?sandbox_id=$ID&include_all_states=True"
)

func TestROCKAdminAPI(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	image := `"image": "` + sup.Image(t, harness.Debian) + `", "cpus": 1, "memory": "128m"`
	rock := rockCaller{sup, harness.Name("rock")}
	box := sup.Sandbox(t, rock.id)

	rock.expect(t, "POST /start_async", image+`, "auto_delete_seconds": 600, "auto_clear_time_minutes": 5`, rockSuccess+`.*"sandbox_id":"$ID","host_name":".*"memory":"128m"`)
	rock.await(t, "GET /get_status?sandbox_id=$ID&include_all_states=False", "", `"is_alive":true,"state":"running".*"experiment_id":"$ID".*"start_time":"20.*"auto_stop_time":"20`)
	rock.expect(t, "POST /start_async", image, rockFailed+`.*"code":4000`)
	rock.expect(t, "GET /is_alive?sandbox_id=$ID", "", rockSuccess+`\{"is_alive":true,"message":".+"\}`)
	rock.expect(t, "GET /sandboxes?experiment_id=$ID", "", `"items":\[\{"sandbox_id":"$ID".*"total":1,"has_more":false`)
	rock.expect(t, "POST /sandboxes/batch", `"sandbox_ids": ["absent", "$ID"]`, `"statuses":\[\{"sandbox_id":"$ID"`)
	rock.expect(t, "GET /get_sandbox_statistics?sandbox_id=$ID", "", rockSuccess+`\{"cpu":[\d.]+,"mem":[\d.]+,"disk":`)

	t.Run("asking for the status pushes auto-clear back", func(t *testing.T) {
		before := box.Info(t).ExpiresAt
		harness.Eventually(t, "a later deadline", func() error {
			rock.expect(t, rockStatus, "", rockSuccess)
			if now := box.Info(t).ExpiresAt; !now.After(before) {
				return fmt.Errorf("it is still %v", now)
			}
			return nil
		})
	})
	t.Run("execute", func(t *testing.T) {
		rock.expect(t, "POST /execute", `"command": ["sh", "-c", "echo $A; pwd >&2; exit 3"], "env": {"A": "b"}, "cwd": "/tmp", "timeout": null`,
			rockSuccess+`\{"stdout":"b\\n","stderr":"/tmp\\n","exit_code":3`)
		rock.expect(t, "POST /execute", `"command": "absent"`, rockFailed+`\[Errno 2\].*absent`)
		rock.expect(t, "POST /execute", `"command": ["sleep", "600"], "timeout": 0.2`, rockFailed+`timeout after 0.2 seconds`)
	})
	t.Run("sessions and nohup mode", func(t *testing.T) {
		run := func(command string) string {
			return `"action_type": "bash", "session": "s", "check": "raise", "command": ` + string(harness.Must(json.Marshal(command))(t))
		}
		rock.expect(t, "POST /run_in_session", run("true"), rockFailed+`session 's' does not exist`)
		rock.expect(t, "POST /create_session", `"session": "s", "env_enable": true`, rockSuccess+`\{"output":"","session_type":"bash"\}`)
		rock.expect(t, "POST /create_session", `"session": "s"`, rockFailed+`session s already exists`)
		rock.expect(t, "POST /run_in_session", run("echo a; echo b"), rockSuccess+`\{"output":"a\\r\\nb","exit_code":0`)
		rock.expect(t, "POST /run_in_session", run("echo $((6*7)); false"), rockFailed+`.*failed with exit code 1.*42.*"result":null`)

		pid := rock.expect(t, "POST /run_in_session", run(`nohup sh -c 'until [ -e go ]; do sleep 0.1; done; echo done' < /dev/null > out 2>&1 & echo PIDSTART${!}PIDEND;disown`), `PIDSTART(\d+)PIDEND`)[1]
		rock.expect(t, "POST /run_in_session", run("kill -0 "+pid+" && touch go"), rockSuccess)
		rock.await(t, "POST /run_in_session", run("kill -0 "+pid), rockFailed)
		rock.expect(t, "POST /run_in_session", run("cat out"), `"output":"done"`)

		rock.expect(t, "POST /close_session", `"session": "s"`, rockSuccess+`\{"session_type":"bash"\}`)
		rock.expect(t, "POST /close_session", `"session": "s"`, rockFailed+`session 's' does not exist`)
	})
	t.Run("files", func(t *testing.T) {
		rock.expect(t, "POST /write_file", `"path": "/tmp/d/a", "content": "é\n"`, rockSuccess+`\{"success":true`)
		rock.expect(t, "POST /read_file", `"path": "/tmp/d/a", "encoding": null`, rockSuccess+`\{"content":"é\\n"\}`)
		rock.expect(t, "POST /read_file", `"path": "/absent"`, `^404 \{"status":"Failed".*No such file`)
		rock.expect(t, "POST /write_file", `"path": "/tmp/d", "content": ""`, rockFailed+`\[Errno 21\]`)

		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		harness.Check(t, form.WriteField("target_path", "/tmp/up/big"))
		harness.Check(t, form.WriteField("sandbox_id", rock.id))
		harness.Must(harness.Must(form.CreateFormFile("file", "local"))(t).Write(make([]byte, 3<<20)))(t)
		harness.Check(t, form.Close())
		if reply := rock.send(t, "POST /upload", form.FormDataContentType(), &body); !strings.Contains(reply, `"success":true,"message":"","file_name":"big"`) {
			t.Fatal(reply)
		}
		if size := box.Sh(t, "wc -c < /tmp/up/big"); size != "3145728\n" {
			t.Errorf("the upload has %s bytes", size)
		}
	})
	t.Run("port forwarding", func(t *testing.T) {
		exchange := func(port int) (string, error) {
			dialer := websocket.Dialer{NetDialContext: rock.dial}
			ws, resp, err := dialer.DialContext(harness.Context(t), fmt.Sprintf("ws%s/sandboxes/%s/portforward?port=%d", rockBase, rock.id, port), nil)
			harness.Check(t, err)
			defer resp.Body.Close()
			defer ws.Close()
			_ = ws.WriteMessage(websocket.BinaryMessage, []byte("ping")) // a refusal may have closed it
			_, message, err := ws.ReadMessage()
			return string(message), err
		}
		for port, code := range map[int]int{80: websocket.ClosePolicyViolation, 7000: websocket.CloseInternalServerErr} {
			if _, err := exchange(port); !websocket.IsCloseError(err, code) {
				t.Errorf("port %d: got %v, want close code %d", port, err, code)
			}
		}
		const echoServer = "import socket\ns = socket.create_server(('127.0.0.1', 7000))\nwhile c := s.accept()[0]: c.sendall(c.recv(64))"
		harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{Argv: []string{"python3", "-c", echoServer}}))(t)
		harness.Eventually(t, "an echo", func() error {
			if echo, err := exchange(7000); echo != "ping" {
				return fmt.Errorf("got %q: %w", echo, err)
			}
			return nil
		})
	})
	t.Run("a kept sandbox is stopped, restarted and deleted", func(t *testing.T) {
		rock.expect(t, "POST /delete", "", rockFailed+`.*stop it first.*"code":4000`)
		rock.expect(t, "POST /restart", "", rockFailed+`.*stop it first.*"code":4000`)
		for _, restart := range []string{"POST /restart", "POST /sandboxes/$ID/restart"} {
			rock.expect(t, "POST /stop", "", rockSuccess+`"$ID stopped"`)
			rock.expect(t, "POST /execute", `"command": "true"`, rockFailed+`sandbox $ID not started`)
			rock.expect(t, "GET /get_status?sandbox_id=$ID", "", rockFailed+`sandbox $ID not found.*"code":4000`)
			rock.expect(t, rockStatus, "", `"is_alive":false,"state":"stopped".*"from_state":"running","to_state":"stopped".*"auto_stop_time":null,"auto_delete_time":"20`)
			rock.expect(t, restart, "", rockSuccess)
			rock.await(t, rockStatus, "", `"is_alive":true`)
		}
		rock.expect(t, "POST /read_file", `"path": "/tmp/d/a"`, `"content":"é\\n"`)
		for _, route := range []string{"POST /stop", "POST /stop", "POST /delete", "POST /delete", "POST /stop"} {
			rock.expect(t, route, "", rockSuccess)
		}
		rock.expect(t, rockStatus, "", `"state":"deleted"`)
	})
	t.Run("by default a stop deletes", func(t *testing.T) {
		rock := rockCaller{sup, harness.Name("rock")}
		rock.expect(t, "POST /start", image, rockSuccess)
		rock.expect(t, "POST /execute", `"command": "true"`, `"exit_code":0`)
		rock.expect(t, "POST /stop", "", rockSuccess)
		rock.expect(t, rockStatus, "", `"state":"deleted"`)
	})
	t.Run("auto-clear stops a sandbox, and auto-delete removes it", func(t *testing.T) {
		rock := rockCaller{sup, harness.Name("rock")}
		rock.expect(t, "POST /start", image+`, "auto_clear_time_minutes": 0.02, "auto_delete_seconds": 1`, rockSuccess)
		sup.Sandbox(t, rock.id).AwaitState(t, proto.StateDeleted)
		rock.expect(t, rockStatus, "", `"state":"deleted".*"to_state":"stopped".*"to_state":"deleted"`)
	})
	t.Run("a failed pull is reported while pending", func(t *testing.T) {
		rock := rockCaller{sup, harness.Name("rock")}
		rock.expect(t, "POST /start_async", `"image": "127.0.0.1:1/absent:1"`, rockSuccess)
		rock.await(t, "GET /get_status?sandbox_id=$ID", "", `"is_alive":false,"state":"pending","status":\{"image_pull":\{"status":"failed","message":"Failed to pull image`)
		rock.expect(t, "POST /stop", "", rockSuccess)
	})
}
