package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An mcpClient is the official SDK's client, on the pipes of a real `bulkhead mcp`.
type mcpClient struct {
	*mcp.ClientSession
	// sandbox goes into each call's arguments in place of $BOX.
	sandbox string
}

func startMCP(t *testing.T, sup *harness.Supervisor, sandbox string, flags ...string) mcpClient {
	t.Helper()
	transport := &mcp.CommandTransport{Command: sup.Command(t, append([]string{"mcp"}, flags...)...)}
	session := harness.Must(mcp.NewClient(&mcp.Implementation{Name: "e2e"}, nil).Connect(harness.Context(t), transport, nil))(t)
	t.Cleanup(func() { _ = session.Close() })
	return mcpClient{session, sandbox}
}

func (c mcpClient) call(ctx context.Context, tool, arguments string) (string, error) {
	result, err := c.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(strings.ReplaceAll(arguments, "$BOX", `"`+c.sandbox+`"`))})
	if err != nil {
		return "", err
	}
	text, ok := result.Content[0].(*mcp.TextContent)
	if !ok || result.IsError {
		return "", fmt.Errorf("tool error: %+v", result.Content[0])
	}
	return text.Text, nil
}

// expect makes a call whose reply, or error, must match pattern.
func (c mcpClient) expect(t *testing.T, tool, arguments, pattern string) []string {
	t.Helper()
	text, err := c.call(harness.Context(t), tool, arguments)
	if err != nil {
		text = err.Error()
	}
	match := regexp.MustCompile("(?s)" + pattern).FindStringSubmatch(text)
	if match == nil || len(text) > 32<<10 {
		t.Fatalf("%s %s gave %d bytes, which should match %q:\n%.2000s", tool, arguments, len(text), pattern, text)
	}
	return match
}

func TestMCP(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Sandbox(t, harness.Name("mcp"))
	model := startMCP(t, sup, box.Name())
	model.expect(t, "create_sandbox", `{"name": $BOX, "image": "`+sup.Image(t, harness.Busybox)+`", "memory": "64m", "no_network": true}`, `^Sandbox \S+ is running`)
	model.expect(t, "list_sandboxes", `{}`, box.Name()+`: running healthy`)

	t.Run("commands", func(t *testing.T) {
		model.expect(t, "exec", `{"sandbox": $BOX, "command": "cat; echo oops >&2; exit 3", "stdin": "in"}`, `^exited, exit code 3\n--- stdout ---\nin\n--- stderr ---\noops\n$`)
		model.expect(t, "exec", `{"sandbox": $BOX, "argv": ["seq", "900000"]}`, `^exited.*\n1\n2\n.*stdout had 6188895 bytes.*\n900000\n$`)
		model.expect(t, "exec", `{"sandbox": $BOX, "command": "sleep 600", "timeout_seconds": 0.2}`, `^timed_out`)
		model.expect(t, "exec", `{"sandbox": $BOX, "argv": ["absent"]}`, `^tool error.*program_not_found.*Hint: `)
		model.expect(t, "exec", `{"sandbox": $BOX}`, `^tool error.*either command or argv`)
		model.expect(t, "create_sandbox", `{"name": "x", "image": "127.0.0.1:1/x", "mounts": ["/absent:/absent"]}`, `additional properties.*mounts`)
	})
	t.Run("sessions", func(t *testing.T) {
		model.expect(t, "exec", `{"sandbox": $BOX, "session": "s", "command": "cd /tmp; v=kept"}`, `^exited, exit code 0`)
		model.expect(t, "exec", `{"sandbox": $BOX, "session": "s", "command": "echo $v $PWD"}`, `kept /tmp\n$`)
		model.expect(t, "list_sessions", `{"sandbox": $BOX}`, `^s: .* in /tmp`)
		model.expect(t, "close_session", `{"sandbox": $BOX, "session": "s"}`, `^Closed`)
		model.expect(t, "list_sessions", `{"sandbox": $BOX}`, `no sessions`)
	})
	t.Run("background", func(t *testing.T) {
		id := model.expect(t, "exec", `{"sandbox": $BOX, "command": "read n; echo $((n*2)) >&2; sleep 600", "background": true}`, `^Started command (\S+)`)[1]
		command := `{"sandbox": $BOX, "id": "` + id + `"`
		model.expect(t, "send_input", command+`, "text": "21\n"}`, `^Sent`)
		model.expect(t, "read_output", command+`, "pattern": "\\d+\\n", "wait_seconds": 60}`, `^the pattern matched; next offset 3\n.*42`)
		model.expect(t, "list_processes", `{"sandbox": $BOX}`, `command `+id)
		model.expect(t, "kill_command", command+`}`, `^Nothing is left`)
		model.expect(t, "read_output", command+`, "offset": 3}`, `^canceled`)
	})
	t.Run("cancelling a call kills its command", func(t *testing.T) {
		ctx, cancel := context.WithCancel(harness.Context(t))
		defer cancel()
		go func() { _, _ = model.call(ctx, "exec", `{"sandbox": $BOX, "argv": ["sleep", "777"]}`) }()
		for _, running := range []bool{true, false} {
			harness.Eventually(t, fmt.Sprint("running to be ", running), func() error {
				processes := harness.Must(box.Processes(harness.Context(t)))(t)
				if slices.ContainsFunc(processes, func(p proto.Process) bool { return p.Args == "sleep 777" }) != running {
					return errors.New("it is not")
				}
				return nil
			})
			cancel()
		}
	})
	t.Run("files", func(t *testing.T) {
		model.expect(t, "write_file", `{"sandbox": $BOX, "path": "d/a.txt", "content": "one\ntwo\n"}`, `^Wrote 8 bytes to /workspace/d/a.txt`)
		model.expect(t, "read_file", `{"sandbox": $BOX, "path": "d/a.txt", "start_line": 2}`, `^two\n$`)
		model.expect(t, "list_files", `{"sandbox": $BOX}`, `^d/\n$`)
		model.expect(t, "remove_file", `{"sandbox": $BOX, "path": "d", "recursive": true}`, `^Removed`)
		model.expect(t, "read_file", `{"sandbox": $BOX, "path": "d/a.txt"}`, `^tool error.*file_not_found`)
	})

	model.expect(t, "exec", `{"sandbox": $BOX, "argv": ["tail", "/dev/zero"]}`, `^oom_killed, exit code 137; limits hit: \[memory\]`)
	harness.Must(box.Pause(harness.Context(t)))(t)
	model.expect(t, "start_sandbox", `{"sandbox": $BOX}`, `is running`)
	model.expect(t, "remove_sandbox", `{"sandbox": $BOX}`, `was removed`)

	t.Run("read-only troubleshooting", func(t *testing.T) {
		reader := startMCP(t, sup, box.Name(), "--read-only")
		var names []string
		for tool, err := range reader.Tools(harness.Context(t), nil) {
			harness.Check(t, err)
			names = append(names, tool.Name)
		}
		want := []string{"diagnose", "history", "list_files", "list_processes", "list_sandboxes", "list_sessions", "read_file", "read_output", "search_logs", "status"}
		if diff := cmp.Diff(want, slices.Sorted(slices.Values(names))); diff != "" {
			t.Errorf("tools (-want +got):\n%s", diff)
		}
		reader.expect(t, "exec", `{"sandbox": $BOX, "command": "true"}`, `unknown tool`)
		reader.expect(t, "status", `{"sandbox": $BOX}`, `"state":"deleted"`)
		reader.expect(t, "history", `{"sandbox": $BOX, "kinds": ["exec"], "last": 1}`, `^\S+ exec: tail /dev/zero => \S+ oom_killed[^\n]*\n$`)
		reader.expect(t, "search_logs", `{"sandbox": $BOX, "keywords": ["OOPS"], "logs": ["command.log"], "since": "1h"}`, `command.log.*exit code 3`)
		reader.expect(t, "diagnose", `{"sandbox": $BOX}`, `"cause":"oom".*tail /dev/zero`)
	})
}
