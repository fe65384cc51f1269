package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

const (
	defaultTimeoutSeconds = 120
	// shortCallTimeout bounds a request that an agent answers at once.
	shortCallTimeout = 5 * time.Second
)

func (t *toolbox) addCommandTools() {
	add(t, "exec", destroys, `Run a shell command in a sandbox, and return its exit code and output. Stdin is empty unless given.
Name a session to keep the directory, variables and an activated venv from call to call.
Long output keeps its start and its end: redirect it to a file to read all of it.
A command that outlasts the call goes on, and the reply has its id for read_output.
For a server, a long job or an interactive program, set background, then use read_output, send_input and kill_command.`, t.exec)
	add(t, "read_output", reads, "Read a command's output from an offset, waiting for a pattern or for its end if asked. The command is not disturbed.", t.readOutput)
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
	return t.runInForeground(ctx, box, req)
}

// runInForeground replies before the client would give up. A command that takes longer goes on, as if it were in the background.
func (t *toolbox) runInForeground(ctx context.Context, box *client.Sandbox, req proto.ExecRequest) (string, error) {
	waiting, stop := context.WithTimeout(ctx, t.ReplyWithin)
	defer stop()
	result, err := box.Exec(waiting, req)
	switch {
	case ctx.Err() != nil:
		// The model never learns the id, so nobody could read the result or end the command.
		killing, cancel := context.WithTimeout(context.WithoutCancel(ctx), shortCallTimeout)
		defer cancel()
		_, _ = box.Kill(killing, req.ID, proto.KillRequest{Reason: "its caller cancelled the tool call"})
		return "", ctx.Err()
	case err != nil && waiting.Err() != nil:
		return t.outputSoFar(ctx, box, req.ID)
	case err != nil:
		return "", err
	case result.Error != nil:
		return "", result.Error
	}
	return outcomeLine(result) + "\n" +
		section("stdout", result.Stdout, result.StdoutTail, result.StdoutBytes) +
		section("stderr", result.Stderr, result.StderrTail, result.StderrBytes), nil
}

// outputSoFar is the reply for a command that outlasted its call. It has the id even if the output cannot be read.
func (t *toolbox) outputSoFar(ctx context.Context, box *client.Sandbox, id string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, shortCallTimeout)
	defer cancel()
	output, err := readOutput(ctx, box, id, proto.ExpectRequest{}, 0)
	if errors.Is(err, proto.CodeCommandNotFound) {
		return "", proto.CodeDeadline.Errorf("command %s has not started after %s", id, human.Duration(t.ReplyWithin)).WithHint("call status to see why")
	} else if err != nil {
		output = "Its output cannot be read yet: " + err.Error()
	}
	return fmt.Sprintf("Command %s is still running after %s. Call read_output with this id and wait_seconds for the rest, or kill_command.\n%s",
		id, human.Duration(t.ReplyWithin), output), nil
}

// outcomeLine says on one line how a command ended, and all that went wrong.
func outcomeLine(result *proto.Result) string {
	parts := []string{string(result.Outcome)}
	if result.ExitCode != nil {
		parts[0] += fmt.Sprintf(", exit code %d", *result.ExitCode)
	}
	if len(result.LimitsHit) > 0 {
		parts = append(parts, fmt.Sprintf("limits hit: %s", result.LimitsHit))
	}
	if result.Fault == proto.FaultInfrastructure {
		parts = append(parts, "not the command's fault")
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
	Offset       int64   `json:"offset,omitempty" jsonschema:"where to start: the next offset of the last call"`
	StderrOffset int64   `json:"stderr_offset,omitempty" jsonschema:"where to start in stderr, if the last call gave one"`
	Pattern      string  `json:"pattern,omitempty" jsonschema:"regular expression to wait for"`
	Wait         float64 `json:"wait_seconds,omitempty" jsonschema:"how long to wait for the pattern or the command's end; default 0"`
}

func (t *toolbox) readOutput(ctx context.Context, in outputInput) (string, error) {
	req := proto.ExpectRequest{Offset: in.Offset, Timeout: min(seconds(in.Wait), proto.MillisOf(t.ReplyWithin))}
	if in.Pattern != "" {
		req.Patterns = []string{in.Pattern}
	}
	return readOutput(ctx, t.box(in.target), in.ID, req, in.StderrOffset)
}

// readOutput waits on stdout as req asks, and then adds what is on stderr. Only a command that began in the foreground has any.
func readOutput(ctx context.Context, box *client.Sandbox, id string, req proto.ExpectRequest, stderrOffset int64) (string, error) {
	stdout, err := box.Expect(ctx, id, req)
	if err != nil {
		return "", err
	}
	stderr, err := box.Expect(ctx, id, proto.ExpectRequest{Stream: proto.Stderr, Offset: stderrOffset})
	if err != nil {
		return "", err
	}
	state := "more may come"
	switch {
	case stdout.Pattern != nil:
		state = "the pattern matched"
	case stdout.Result != nil:
		state = outcomeLine(stdout.Result)
	}
	state += fmt.Sprintf("; next offset %d", stdout.NextOffset)
	if stderr.NextOffset > 0 {
		state += fmt.Sprintf(", next stderr_offset %d", stderr.NextOffset)
	}
	return state + "\n" + newestOutput("output", stdout) + newestOutput("stderr", stderr), nil
}

// newestOutput is a section with the last page of what was read.
func newestOutput(name string, reply *proto.ExpectReply) string {
	output, skipped := reply.Output+reply.Match, reply.Skipped
	if excess := len(output) - pageSize; excess > 0 {
		output, skipped = strings.ToValidUTF8(output[excess:], ""), skipped+int64(excess)
	}
	if skipped > 0 {
		output = fmt.Sprintf("[%d earlier bytes are not shown]\n%s", skipped, output)
	}
	return section(name, output, "", int64(len(output)))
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
	command, err := t.box(in.target).Kill(ctx, in.ID, proto.KillRequest{})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Nothing is left of command %s. Processes ended: %d\n", in.ID, command.KilledCount) +
		listing(command.Killed, "", func(p proto.Process) string { return fmt.Sprintf("pid %d: %s", p.PID, p.Args) }), nil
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
