package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// followNext makes the call that the first finding names.
func (c mcpClient) followNext(t *testing.T, cause proto.Cause, tool, reply string) {
	t.Helper()
	var diagnosis proto.Diagnosis
	text := c.expect(t, "diagnose", `{"sandbox": $BOX}`, `.*`)[0]
	harness.Check(t, json.Unmarshal([]byte(text), &diagnosis))
	call, named := strings.CutPrefix(diagnosis.Findings[0].Next, "call "+tool+" with ")
	if !named || diagnosis.Findings[0].Cause != cause || strings.Contains(text, "bulkhead ") {
		t.Fatalf("want %s, a call of %s and no verb of the CLI in %s", cause, tool, text)
	}
	var arguments json.RawMessage
	harness.Check(t, json.NewDecoder(strings.NewReader(call)).Decode(&arguments))
	c.expect(t, tool, string(arguments), reply)
}

func TestMCPOnATask(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Sandbox(t, harness.Name("mcp"))
	model := startMCP(t, sup, box.Name(), "--label", "run="+box.Name())
	model.expect(t, "create_sandbox", `{"name": $BOX, "image": "`+sup.Image(t, harness.SWEBench)+`", "memory": "96m", "no_network": true,
		"labels": {"task": "median", "run": "forged"}}`, `is running`)
	model.expect(t, "list_sandboxes", `{"labels": {"run": $BOX}}`, `^`+box.Name()+`: [^\n]*labels run=`+box.Name()+` task=median\n$`)

	t.Run("edits", func(t *testing.T) {
		model.expect(t, "edit_file", `{"sandbox": $BOX, "path": "stats.py", "old_string": "ordered", "new_string": "x"}`, `^tool error.*more than once.*replace_all`)
		model.expect(t, "edit_file", `{"sandbox": $BOX, "path": "stats.py", "old_string": "ordered[len(ordered) // 2]",
			"new_string": "(ordered[len(ordered) // 2] + ordered[~(len(ordered) // 2)]) / 2"}`, `^Replaced the text at line 3 of /testbed/stats.py`)
		box.Sh(t, "printf '<%s>' 0 1 2 3 4 5 > list; chmod 750 list")
		var edits sync.WaitGroup
		for i := range 6 {
			edits.Go(func() {
				if _, err := model.call(harness.Context(t), "edit_file", fmt.Sprintf(`{"sandbox": $BOX, "path": "list", "old_string": "<%d>", "new_string": "%[1]d"}`, i)); err != nil {
					t.Error(err)
				}
			})
		}
		edits.Wait()
		if got := box.Sh(t, "stat -c %a list; cat list"); got != "750\n012345" {
			t.Errorf("after six edits at once: %q", got)
		}
	})
	t.Run("hints are calls that work", func(t *testing.T) {
		const large = `{"sandbox": $BOX, "command": "python3 -c 'bytes([1]) * (120 << 20)'"}`
		model.expect(t, "exec", large, `^oom_killed`)
		model.followNext(t, proto.CauseOOM, "update_sandbox", `was updated`)
		model.expect(t, "exec", large, `^exited, exit code 0`)
		model.expect(t, "exec", `{"sandbox": $BOX, "command": "head -c 80M /dev/zero > /dev/shm/big"}`, `limits hit: \[disk\]`)
		model.followNext(t, proto.CauseDiskFull, "rebuild_sandbox", `was rebuilt`)
		model.expect(t, "exec", `{"sandbox": $BOX, "command": "python3 -m unittest"}`, `^exited, exit code 0`)

		harness.Must(box.Stop(harness.Context(t)))(t)
		model.expect(t, "exec", `{"sandbox": $BOX, "command": "true"}`, `Hint: call start_sandbox with`)
		model.expect(t, "status", `{"sandbox": $BOX}`, `"hint":"call start_sandbox with`)
		model.expect(t, "start_sandbox", `{"sandbox": $BOX}`, `is running`)
		model.expect(t, "status", `{"sandbox": "absent"}`, `Hint: call list_sandboxes with \{\}`)
	})
	t.Run("forks", func(t *testing.T) {
		model.expect(t, "fork_sandbox", `{"sandbox": $BOX, "count": 2, "labels": {"branch": $BOX, "run": "forged"}}`, `are running: \S+-1, \S+-2\.$`)
		query := proto.SandboxQuery{Labels: []string{"branch=" + box.Name(), "run=" + box.Name()}}
		forks := harness.Must(sup.Client.Sandboxes(harness.Context(t), query))(t)
		for _, fork := range forks {
			sup.Sandbox(t, fork.Name).Sh(t, "grep -q '/ 2' stats.py")
		}
		if len(forks) != 2 {
			t.Errorf("the forks with the server's label are %+v", forks)
		}
	})
	t.Run("pinned", func(t *testing.T) {
		pinned := startMCP(t, sup, box.Name(), "--sandbox", box.Name())
		pinned.expect(t, "exec", `{"command": "pwd"}`, `/testbed\n$`)
		pinned.expect(t, "status", `{"sandbox": "other"}`, `^tool error.*only on `+box.Name())
		for _, tool := range []string{"create_sandbox", "fork_sandbox", "list_sandboxes", "update_sandbox", "rebuild_sandbox", "remove_sandbox"} {
			pinned.expect(t, tool, `{}`, `unknown tool`)
		}
		pinned.expect(t, "exec", `{"argv": ["tail", "/dev/zero"]}`, `^oom_killed`)
		pinned.expect(t, "diagnose", `{}`, `"next":"ask the user to change the sandbox's limits`)
	})
	t.Run("a command that outlasts its call", func(t *testing.T) {
		hasty := startMCP(t, sup, box.Name(), "--reply-within", "2s")
		for _, session := range []string{"", "s"} {
			box.Sh(t, "rm -f /tmp/go")
			id := hasty.expect(t, "exec", `{"sandbox": $BOX, "session": "`+session+`",
				"command": "echo begun; until [ -e /tmp/go ]; do sleep 0.05; done; echo failed >&2; (exit 3)"}`, `^Command (\S+) is still running.*read_output`)[1]
			command := `{"sandbox": $BOX, "id": "` + id + `", "wait_seconds": 600`
			hasty.expect(t, "read_output", command+`}`, `^more may come`)
			box.Sh(t, "touch /tmp/go")
			model.expect(t, "read_output", command+`}`, `^exited, exit code 3.*begun.*failed`)
		}
	})
	t.Run("progress", func(t *testing.T) {
		release := sync.OnceFunc(func() {
			_, _ = box.WriteFile(harness.Context(t), proto.FileQuery{Path: "/tmp/heard"}, strings.NewReader(""))
		})
		options := &mcp.ClientOptions{ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { release() }}
		transport := &mcp.CommandTransport{Command: sup.Command(t, "mcp", "--sandbox", box.Name())}
		session := harness.Must(mcp.NewClient(&mcp.Implementation{Name: "e2e"}, options).Connect(harness.Context(t), transport, nil))(t)
		defer session.Close()
		call := &mcp.CallToolParams{Name: "exec", Arguments: json.RawMessage(`{"command": "until [ -e /tmp/heard ]; do sleep 0.05; done"}`)}
		call.SetProgressToken("token")
		if text, _ := harness.Must(session.CallTool(harness.Context(t), call))(t).Content[0].(*mcp.TextContent); !strings.HasPrefix(text.Text, "exited") {
			t.Errorf("no progress was reported: %s", text.Text)
		}
	})
}
