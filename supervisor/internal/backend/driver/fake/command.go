package fake

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/digest"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A command is a script in the small part of sh that the fake knows. Statements are separated by
// semicolons and words by spaces, with no quoting:
//
//	true    false    exit STATUS    sleep SECONDS    cat FILE    rm FILE
//	echo WORD...     echo WORD... > FILE     echo WORD... >> FILE
type command struct {
	proto.Command
	request proto.ExecRequest
	kill    context.CancelFunc
}

// start starts a command, or returns the one that has its id.
func (a *agent) start(req proto.ExecRequest) (*command, error) {
	e := a.engine
	if (len(req.Argv) == 0) == (req.Script == "") {
		return nil, proto.CodeInvalidRequest.Errorf("cannot run a command that has both argv and a script, or neither")
	}
	req.ID = cmp.Or(req.ID, e.nextID("cmd"))
	if earlier := a.commands[req.ID]; earlier != nil {
		if digest.Of(&earlier.request) != digest.Of(&req) {
			return nil, proto.CodeCommandConflict.Errorf("cannot use the id %s: it was used for another command", req.ID)
		}
		return earlier, nil
	}
	c := &command{request: req, Command: proto.Command{ID: req.ID, State: proto.CommandRunning, Text: human.CommandText(&req), Session: req.Session, StartedAt: time.Now()}}
	var ctx context.Context
	ctx, c.kill = context.WithCancel(a.life)
	a.commands[req.ID] = c
	e.runs[Run{a.container.Settings.ID, req.ID}]++
	a.log(proto.LogRecord{Log: proto.LogCommand, Message: "started", CommandID: c.ID, Command: c.Text})
	e.running.Go(func() {
		defer c.kill()
		result := a.run(ctx, req)
		_ = a.do(func() error { // A command has no result once its agent is gone.
			result.Duration = proto.MillisOf(time.Since(c.StartedAt))
			c.State, c.Result = proto.CommandEnded, result
			a.log(proto.LogRecord{Log: proto.LogCommand, Message: "ended", CommandID: c.ID, Command: c.Text})
			return nil
		})
	})
	return c, nil
}

func (a *agent) run(ctx context.Context, req proto.ExecRequest) *proto.Result {
	if req.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, req.Timeout.Duration())
		defer cancel()
	}
	result := &proto.Result{ID: req.ID, Outcome: proto.OutcomeExited, LimitsHit: []proto.Limit{}}
	var status int
	for statement := range strings.SplitSeq(cmp.Or(req.Script, strings.Join(req.Argv, " ")), ";") {
		words := strings.Fields(statement)
		if len(words) == 2 && words[0] == "exit" {
			status, _ = strconv.Atoi(words[1])
			break
		}
		if len(words) == 2 && words[0] == "sleep" {
			seconds, _ := strconv.ParseFloat(words[1], 64)
			sleep(ctx, time.Duration(seconds*float64(time.Second)))
			words = []string{"true"}
		}
		if ctx.Err() != nil {
			break
		}
		_ = a.do(func() error {
			var output string
			output, status = a.container.execute(words)
			result.Stdout += output
			return nil
		})
	}
	switch result.StdoutBytes = int64(len(result.Stdout)); {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		result.Outcome = proto.OutcomeTimedOut
	case ctx.Err() != nil:
		result.Outcome = proto.OutcomeCanceled
	default:
		result.ExitCode = &status
	}
	return result
}

// execute runs a statement that takes no time.
func (c *container) execute(words []string) (stdout string, status int) {
	if len(words) == 0 {
		return "", 0
	}
	args, last := words[1:], c.resolve(words[len(words)-1])
	old, missing := c.stat(last)
	switch words[0] {
	case "true":
		return "", 0
	case "false":
		return "", 1
	case "cat", "rm":
		if missing != nil {
			return "", 1
		}
		if words[0] == "cat" {
			return string(old.data), 0
		}
		c.removeAll(last)
		return "", 0
	case "echo":
		i := slices.IndexFunc(args, func(word string) bool { return word == ">" || word == ">>" })
		if i < 0 {
			return strings.Join(args, " ") + "\n", 0
		}
		if args[i] == ">" {
			old.data = nil
		}
		c.put(last, regularFile([]byte(string(old.data)+strings.Join(args[:i], " ")+"\n")))
		return "", 0
	}
	return "", proto.ExitNotFound
}
