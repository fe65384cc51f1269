package dialect

import (
	"context"
	"regexp/syntax"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// promptMarker is the expect_string that tells a client that the shell's prompt came back.
const promptMarker = "SHELLPS1PREFIX"

// A check says whether a command's non-zero status raises an exception, is returned or is left out.
type check string

const (
	checkRaise  check = "raise"
	checkSilent check = "silent"
	checkIgnore check = "ignore"
)

// A RunReply answers /run_in_session.
type RunReply struct {
	Output        string `json:"output"`
	ExitCode      *int   `json:"exit_code"`
	FailureReason string `json:"failure_reason"`
	ExpectString  string `json:"expect_string"`
	SessionType   string `json:"session_type"`
	Report
}

// An action is the body of /run_in_session.
type action struct {
	session     string
	command     string
	timeout     proto.Millis
	check       check
	label       string
	expect      []string
	interactive bool
	quit        bool
}

// RunInSession serves /run_in_session.
func (c Call) RunInSession(ctx context.Context, body *Body) (*RunReply, error) {
	interrupt := body.Choice("action_type", "bash", "bash_interrupt") == "bash_interrupt"
	if !interrupt {
		body.Require("command")
	}
	name := body.String("session", defaultSession)
	a := action{
		session:     nativeName(name),
		command:     body.String("command", ""),
		timeout:     body.Seconds("timeout", 0),
		check:       check(body.Choice("check", string(checkRaise), string(checkSilent), string(checkIgnore))),
		label:       body.String("error_msg", ""),
		expect:      body.Strings("expect"),
		interactive: body.Bool("is_interactive_command"),
		quit:        body.Bool("is_interactive_quit"),
	}
	if err := body.Err(); err != nil {
		return nil, err
	}
	for _, pattern := range a.expect { // or the command would run before its pattern is refused
		if _, err := syntax.Parse(pattern, syntax.Perl); err != nil {
			return nil, raise(classValue, "cannot read the pattern %.100q: %v (use RE2 syntax, which has no lookaround and no backreferences)", pattern, err)
		}
	}
	if err := c.requireSession(ctx, name); err != nil {
		return nil, err
	}
	switch {
	case interrupt:
		return c.interrupt(ctx, a)
	case a.interactive || a.quit:
		return c.runInteractive(ctx, a)
	}
	if err := c.awaitPrompt(ctx, a); err != nil {
		return nil, err
	}
	if len(a.expect) > 0 {
		return c.runUntilMatch(ctx, a)
	}
	result, err := c.Backend.Exec(ctx, c.sessionRequest(a))
	if err != nil {
		return nil, err
	}
	return c.replyForResult(a, result, stdoutOf(result))
}

func (c Call) sessionRequest(a action) proto.ExecRequest {
	req := proto.ExecRequest{ID: c.commandID(), Session: a.session, Script: a.command, Timeout: a.timeout, Encoding: proto.EncodingBase64}
	if req.Script == "" {
		req.Script = "\n" // what pressing Enter sends
	}
	return req
}

// replyForResult turns a command's end into a reply or an exception, as its check asks.
func (c Call) replyForResult(a action, result *proto.Result, output string) (*RunReply, error) {
	reply := &RunReply{
		Output:       c.Dialect.sessionText(output),
		ExitCode:     result.ExitCode,
		ExpectString: promptMarker,
		SessionType:  bashSession,
		Report:       reportOf(result),
	}
	reply.FailureReason = reply.Notice
	req := c.sessionRequest(a)
	switch {
	case result.Session != nil && result.Session.SyntaxError:
		e := raise(classSyntax, "Error (exit code 2) while checking bash command \n%s\n---- Stderr ----\n%s", repr(human.CommandText(&req)), output)
		e.Extra = ExtraInfo{BashStdout: new(""), BashStderr: &output}
		return nil, e
	case result.ExitCode == nil && (result.Outcome != proto.OutcomeCanceled || a.check == checkRaise):
		return nil, noExitCodeException(&req, result, reply.Output)
	case a.check == checkIgnore:
		reply.ExitCode = nil
	case a.check == checkRaise && *result.ExitCode != 0:
		return nil, nonZero(a.label, human.CommandText(&req), *result.ExitCode, "Here is the output:\n"+repr(reply.Output), reply.Report)
	}
	return reply, nil
}
