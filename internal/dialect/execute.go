package dialect

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const rockletExecuteSeconds = 1200

// An ExecuteReply answers /execute.
type ExecuteReply struct {
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	// ExitCode is -N after signal N, as Python has it.
	ExitCode int `json:"exit_code"`
	Report
}

// Execute serves /execute.
func (c Call) Execute(ctx context.Context, body *Body) (*ExecuteReply, error) {
	req := c.execRequest(body)
	check, label := body.Bool("check"), body.String("error_msg", "")
	if err := body.Err(); err != nil {
		return nil, err
	}
	if len(req.Argv) == 0 {
		return nil, raise(classIndex, "list index out of range: the command is empty")
	}
	result, err := c.Backend.Exec(ctx, req)
	if err != nil {
		return nil, err
	}
	reply := &ExecuteReply{Stdout: stdoutOf(result), Stderr: stderrOf(result), Report: reportOf(result)}
	if result.ExitCode == nil {
		return nil, noExitCodeException(&req, result, reply.Stdout+reply.Stderr)
	}
	reply.ExitCode = *result.ExitCode
	if result.Outcome != proto.OutcomeExited {
		reply.ExitCode = 128 - reply.ExitCode
	}
	if check && reply.ExitCode != 0 {
		shown := "Stdout:\n" + repr(reply.Stdout) + "\nStderr:\n" + repr(reply.Stderr)
		return nil, nonZero(label, human.CommandText(&req), reply.ExitCode, shown, reply.Report)
	}
	return reply, nil
}

func (c Call) execRequest(body *Body) proto.ExecRequest {
	body.Require("command")
	var argv []string
	if program := ""; json.Unmarshal(body.fields["command"], &program) == nil {
		argv = []string{program}
	} else {
		argv = body.Strings("command")
	}
	if body.Bool("shell") && len(argv) > 0 {
		argv = append([]string{"/bin/sh", "-c"}, argv...)
	}
	var seconds float64
	if _, given := body.fields["timeout"]; !given && c.Dialect == Rocklet {
		seconds = rockletExecuteSeconds
	}
	env := body.Map("env")
	return proto.ExecRequest{
		ID:           c.commandID(),
		Argv:         argv,
		Cwd:          body.String("cwd", ""),
		Env:          env,
		EmptyEnv:     env != nil && c.Dialect == SWEReX,
		MergeStreams: body.Bool("merge_output_streams"),
		Timeout:      body.Seconds("timeout", seconds),
		Encoding:     proto.EncodingBase64,
	}
}

func (c Call) commandID() string {
	if c.RequestID == "" {
		return ""
	}
	return nativeName(c.RequestID)
}

// nativeName turns any text into a name that the native API takes. The real servers accept any text as a name.
func nativeName(name string) string {
	if ident.Check("a name", name) == nil {
		return name
	}
	digest := fnv.New128a()
	_, _ = digest.Write([]byte(name))
	return fmt.Sprintf("x-%x", digest.Sum(nil))
}

// noExitCodeException is the failure of a command that has no exit code.
func noExitCodeException(req *proto.ExecRequest, result *proto.Result, output string) error {
	report := reportOf(result)
	switch {
	case result.Error != nil && result.Error.Code == proto.CodeCwdNotFound:
		return pathException(req.Cwd, result.Error)
	case result.Error != nil && len(req.Argv) > 0:
		return pathException(req.Argv[0], result.Error)
	case result.Error != nil:
		return result.Error
	case result.Outcome == proto.OutcomeTimedOut:
		return timedOut(req.Timeout, human.CommandText(req), ExtraInfo{Output: output, Report: report})
	}
	e := raise(classNoExitCode, "command %s has no exit code: %s", repr(human.CommandText(req)), report.Notice)
	e.Extra = ExtraInfo{Output: output, Report: report}
	return e
}

func timedOut(limit proto.Millis, command string, extra ExtraInfo) error {
	seconds := strconv.FormatFloat(limit.Duration().Seconds(), 'f', -1, 64)
	e := raise(classTimeout, "timeout after %s seconds while running command %s", seconds, repr(command))
	e.Extra = extra
	return e
}

func nonZero(label, command string, code int, shown string, report Report) error {
	if label != "" {
		label += ": "
	}
	e := raise(classNonZero, "%sCommand %s failed with exit code %d. ", label, repr(command), code)
	e.Message += shown + strings.TrimSuffix("\n"+report.Notice, "\n")
	e.Extra.Report = report
	return e
}
