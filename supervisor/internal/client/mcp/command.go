package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	defaultTimeoutSeconds = 120
	killTimeout           = 10 * time.Second
)

func (t *toolbox) addCommandTools() {
	add(t, "exec", destroys, `Run a shell command in a sandbox, and return its exit code and output. Stdin is empty unless given.
Name a session to keep the directory, variables and an activated venv from call to call.
Long output keeps its start and its end: redirect it to a file to read all of it.
For a server, a long job or an interactive program, set background, then use read_output, send_input and kill_command.`, t.exec)
	add(t, "read_output", reads, "Read a background command's output from an offset, waiting for a pattern or for its end if asked. The command is not disturbed.", t.readOutput)
	add(t, "send_input", destroys, "Write to the stdin of a background command.", t.sendInput)
	add(t, "kill_command", destroys, "End a command and every process that it started. It works when the sandbox is out of memory or processes.", t.kill)
	add(t, "list_processes", reads, "List a sandbox's processes, those that use most memory first, with the id of the command that each belongs to.", t.processes)
	add(t, "list_sessions", reads, "List a sandbox's live shells, with the directory of each and the command that it is running.", t.sessions)
	add(t, "close_session", destroys, "End a session's shell. The next exec that names it gets a fresh one.", t.closeSession)
}

type execInput struct {
	target
	Command    string            `json:"command,omitempty" jsonschema:"shell text, which may have several lines"`
	Argv       []string          `json:"argv,omitempty" jsonschema:"in place of command: a program and its arguments, for an image with no shell"`
	Session    string            `json:"session,omitempty" jsonschema:"name of the live shell to run command in; it is made on first use"`
	Cwd        string            `json:"cwd,omitempty" jsonschema:"directory to start in"`
	Env        map[string]string `json:"env,omitempty" jsonschema:"environment variables to add"`
	Stdin      string            `json:"stdin,omitempty" jsonschema:"text for the command to read"`
	Timeout    float64           `json:"timeout_seconds,omitempty" jsonschema:"end the command after this long; default 120, and none in the background"`
	Background bool              `json:"background,omitempty" jsonschema:"return the command's id at once, and keep its stdin open"`
}

func (t *toolbox) exec(ctx context.Context, in execInput) (string, error) {
	if (in.Command == "") == (len(in.Argv) == 0) {
		return "", proto.CodeInvalidRequest.Errorf("give either command or argv")
	}
	box := t.box(in.target)
	req := proto.ExecRequest{
		ID: ident.New("cmd"), Script: in.Command, Argv: in.Argv, Session: in.Session,
		Cwd: in.Cwd, Env: in.Env, Stdin: in.Stdin, Timeout: seconds(in.Timeout), MaxOutput: pageSize,
	}
	if in.Background {
		req.OpenStdin, req.MergeStreams = in.Stdin == "", true
		command, err := box.Detach(ctx, req)
		if err != nil {
			return "", err
		}
		if command.Result != nil && command.Result.Error != nil {
			return "", command.Result.Error
		}
		return "Started command " + command.ID + " in the background.", nil
	}
	req.Timeout = cmp.Or(req.Timeout, seconds(defaultTimeoutSeconds))
	result, err := box.Exec(ctx, req)
	if ctx.Err() != nil {
		// Nobody is left to read its result or to end it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
		defer cancel()
		_, _ = box.Kill(ctx, req.ID, proto.KillRequest{Reason: "its caller cancelled the tool call"})
	}
	if err != nil {
		return "", err
	}
	if result.Error != nil {
		return "", result.Error
	}
	return verdict(result) + "\n" +
		section("stdout", result.Stdout, result.StdoutTail, result.StdoutBytes) +
		section("stderr", result.Stderr, result.StderrTail, result.StderrBytes), nil
}

// verdict says on one line how a command ended, and all that went wrong.
func verdict(result *proto.Result) string {
	parts := []string{string(result.Outcome)}
	if result.ExitCode != nil {
		parts[0] += fmt.Sprintf(", exit code %d", *result.ExitCode)
	}
	if len(result.LimitsHit) > 0 {
		parts = append(parts, fmt.Sprintf("limits hit: %s", result.LimitsHit))
	}
	if result.Message != "" {
		parts = append(parts, result.Message)
	}
	if result.Session != nil && !strings.Contains(result.Message, result.Session.Notice) {
		parts = append(parts, result.Session.Notice)
	}
	return human.Escape(strings.Join(parts, "; "))
}

func section(name, head, tail string, total int64) string {
	if total == 0 {
		return ""
	}
	if tail != "" {
		head += fmt.Sprintf("\n[cut here: %s had %d bytes, and this is its end]\n%s", name, total, tail)
	}
	return "--- " + name + " ---\n" + strings.TrimSuffix(head, "\n") + "\n"
}

type commandTarget struct {
	target
	ID string `json:"id" jsonschema:"id of the command"`
}

type outputInput struct {
	commandTarget
	Offset  int64   `json:"offset,omitempty" jsonschema:"where to start: the next offset of the last call"`
	Pattern string  `json:"pattern,omitempty" jsonschema:"regular expression to wait for"`
	Wait    float64 `json:"wait_seconds,omitempty" jsonschema:"how long to wait for the pattern or the command's end; default 0"`
}

func (t *toolbox) readOutput(ctx context.Context, in outputInput) (string, error) {
	req := proto.ExpectRequest{Offset: in.Offset, Timeout: seconds(in.Wait)}
	if in.Pattern != "" {
		req.Patterns = []string{in.Pattern}
	}
	reply, err := t.box(in.target).Expect(ctx, in.ID, req)
	if err != nil {
		return "", err
	}
	state := "more may come"
	switch {
	case reply.Pattern != nil:
		state = "the pattern matched"
	case reply.Result != nil:
		state = verdict(reply.Result)
	}
	output, skipped := reply.Output+reply.Match, reply.Skipped
	if excess := len(output) - pageSize; excess > 0 {
		output, skipped = strings.ToValidUTF8(output[excess:], ""), skipped+int64(excess)
	}
	if skipped > 0 {
		output = fmt.Sprintf("[%d earlier bytes are not shown]\n%s", skipped, output)
	}
	return fmt.Sprintf("%s; next offset %d\n%s", state, reply.NextOffset, section("output", output, "", int64(len(output)))), nil
}

type sendInput struct {
	commandTarget
	Text  string `json:"text,omitempty" jsonschema:"text to send as it is; end it with a newline to enter a line"`
	Close bool   `json:"close,omitempty" jsonschema:"end the command's input afterwards"`
}

func (t *toolbox) sendInput(ctx context.Context, in sendInput) (string, error) {
	return "Sent.", t.box(in.target).SendInput(ctx, in.ID, proto.InputRequest{Data: in.Text, Close: in.Close})
}

func (t *toolbox) kill(ctx context.Context, in commandTarget) (string, error) {
	_, err := t.box(in.target).Kill(ctx, in.ID, proto.KillRequest{})
	return "Nothing is left of command " + in.ID + ".", err
}

func (t *toolbox) processes(ctx context.Context, in target) (string, error) {
	processes, err := t.box(in).Processes(ctx)
	slices.SortStableFunc(processes, func(p, q proto.Process) int { return cmp.Compare(q.Memory, p.Memory) })
	return listing(processes, "There are no processes.", func(p proto.Process) string {
		return fmt.Sprintf("pid %d, parent %d, %s, command %s: %s", p.PID, p.PPID, human.Size(p.Memory), cmp.Or(p.CommandID, "none"), p.Args)
	}), err
}

func (t *toolbox) sessions(ctx context.Context, in target) (string, error) {
	sessions, err := t.box(in).Sessions(ctx)
	return listing(sessions, "There are no sessions.", func(s proto.Session) string {
		return fmt.Sprintf("%s: %s in %s, running %s", s.Name, s.Shell, s.Cwd, cmp.Or(s.CommandID, "nothing"))
	}), err
}

type sessionInput struct {
	target
	Session string `json:"session" jsonschema:"name of the session"`
}

func (t *toolbox) closeSession(ctx context.Context, in sessionInput) (string, error) {
	return "Closed.", t.box(in.target).CloseSession(ctx, in.Session)
}
