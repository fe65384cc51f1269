package envd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// endedKept is how long a command that has ended can still be connected to, as on E2B.
const endedKept = 30 * time.Second

type (
	processConfig struct {
		Cmd  string            `json:"cmd"`
		Args []string          `json:"args,omitempty"`
		Envs map[string]string `json:"envs,omitempty"`
		Cwd  string            `json:"cwd,omitempty"`
	}
	terminal struct {
		Size proto.WindowSize `json:"size"`
	}
	startRequest struct {
		Process  processConfig `json:"process"`
		Terminal *terminal     `json:"pty"`
		Tag      string        `json:"tag"`
		// Stdin is open unless the request says otherwise.
		Stdin *bool `json:"stdin"`
	}

	// A processMessage has one of the events.
	processMessage struct {
		Event processEvent `json:"event"`
	}
	processEvent struct {
		Start     *startEvent `json:"start,omitempty"`
		Data      *dataEvent  `json:"data,omitempty"`
		End       *endEvent   `json:"end,omitempty"`
		Keepalive *empty      `json:"keepalive,omitempty"`
	}
	startEvent struct {
		PID int `json:"pid"`
	}
	dataEvent struct {
		Stdout   []byte `json:"stdout,omitempty"`
		Stderr   []byte `json:"stderr,omitempty"`
		Terminal []byte `json:"pty,omitempty"`
	}
	endEvent struct {
		ExitCode int    `json:"exitCode"`
		Exited   bool   `json:"exited"`
		Status   string `json:"status"`
		Error    string `json:"error,omitempty"`
	}
)

func startProcess(x *exchange, start startRequest) error {
	timeout, err := x.timeout()
	if err != nil {
		return err
	}
	req := proto.ExecRequest{
		Argv: append([]string{start.Process.Cmd}, start.Process.Args...), Cwd: x.fromHome(start.Process.Cwd), Env: map[string]string{},
		User: x.user, Login: true, Tag: start.Tag, Timeout: timeout, OpenStdin: start.Stdin == nil || *start.Stdin,
	}
	maps.Copy(req.Env, x.box.Env)
	maps.Copy(req.Env, start.Process.Envs)
	if start.Terminal != nil {
		req.Terminal, req.OpenStdin = &start.Terminal.Size, true
	}
	events := &processEvents{stream: x.stream}
	return events.finish(x.box.Stream(x.ctx, req, events))
}

// connectProcess sends a command's output from now on. Its timeout ends the stream, and not the command.
func connectProcess(x *exchange, req processRequest) error {
	command, err := x.findCommand(req.Process, true)
	if err != nil {
		return err
	}
	ctx, cancel, err := x.withTimeout()
	if err != nil {
		return err
	}
	defer cancel()
	events := &processEvents{stream: x.stream, pid: command.PID}
	return events.finish(x.box.Attach(ctx, command.ID, proto.AttachQuery{Live: true}, events))
}

// withTimeout returns a context that ends when the caller's timeout does.
func (x *exchange) withTimeout() (context.Context, context.CancelFunc, error) {
	timeout, err := x.timeout()
	if err != nil || timeout == 0 {
		return x.ctx, func() {}, err
	}
	ctx, cancel := context.WithTimeoutCause(x.ctx, timeout.Duration(), proto.CodeDeadline.Errorf("the stream's timeout of %v has passed", timeout.Duration()))
	return ctx, cancel, nil
}

// processEvents is the [calls.Peer] that turns a command's stream into E2B's events. Input comes by calls of its own.
type processEvents struct {
	stream     *replyStream
	pid        int
	onTerminal bool
}

func (*processEvents) Input() <-chan calls.Message { return nil }

func (p *processEvents) Send(message calls.Message) error {
	switch control := message.Control; {
	case control == nil:
		return p.sendData(proto.Channel(message.Frame[0]), message.Frame[1:])
	case control.Gap != nil:
		return fmt.Errorf("cannot send all of the command's output: %d bytes are no longer kept", control.Gap.Bytes)
	case control.Started == nil:
		return nil
	}
	started := message.Control.Started
	// A command whose sandbox ended before it was heard of has no process.
	if p.pid, p.onTerminal = cmp.Or(p.pid, started.PID), started.Terminal; p.pid == 0 {
		return nil
	}
	p.stream.keepAliveWith(processMessage{processEvent{Keepalive: &empty{}}})
	return p.stream.send(processMessage{processEvent{Start: &startEvent{p.pid}}})
}

func (p *processEvents) sendData(channel proto.Channel, data []byte) error {
	var event dataEvent
	switch {
	case p.onTerminal:
		event.Terminal = data
	case channel == proto.ChannelStderr:
		event.Stderr = data
	default:
		event.Stdout = data
	}
	return p.stream.send(processMessage{processEvent{Data: &event}})
}

// finish sends the command's end, unless err is set.
func (p *processEvents) finish(result *proto.Result, err error) error {
	if err != nil {
		return err
	}
	end, err := endOf(result)
	if err != nil {
		return err
	}
	// The exception of E2B's Python SDK shows stderr, and not the end's error.
	ranOut := result.Outcome == proto.OutcomeOOMKilled || end.ExitCode != 0 && slices.Contains(result.LimitsHit, proto.LimitMemory)
	if ranOut && !p.onTerminal {
		if err := p.sendData(proto.ChannelStderr, []byte("bulkhead: "+result.Message+"\n")); err != nil {
			return err
		}
	}
	return p.stream.sendLast(processMessage{processEvent{End: end}})
}

// endOf returns an error for the ends that E2B reports as the failure of the call.
func endOf(result *proto.Result) (*endEvent, error) {
	switch {
	case result.Error != nil:
		return nil, result.Error
	case result.SandboxStopped, result.Outcome == proto.OutcomeLost:
		return nil, proto.CodeSandboxNotRunning.Errorf("%s", result.Message)
	case result.Outcome == proto.OutcomeTimedOut:
		return nil, proto.CodeDeadline.Errorf("%s", result.Message)
	case result.Outcome != proto.OutcomeExited:
		return &endEvent{ExitCode: -1, Status: "signal: " + *cmp.Or(result.Signal, new("SIGKILL")), Error: result.Message}, nil
	}
	end := &endEvent{ExitCode: *result.ExitCode, Exited: true, Status: fmt.Sprintf("exit status %d", *result.ExitCode)}
	if end.ExitCode != 0 {
		if end.Error = end.Status; result.Message != "" {
			end.Error += "; " + result.Message
		}
	}
	return end, nil
}
