package calls

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/secret"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

// assumedOutput is the cap on output that is assumed where the command's own is not known.
const assumedOutput = 16 << 20

// Commands lists the commands that run or ended recently.
func (b *Sandbox) Commands(ctx context.Context) ([]proto.Command, error) {
	return b.FindCommands(ctx, proto.CommandFilter{})
}

// FindCommands lists those of the commands that match filter.
func (b *Sandbox) FindCommands(ctx context.Context, filter proto.CommandFilter) ([]proto.Command, error) {
	return do(ctx, b, request{route: proto.RouteCommands, query: filter}, func(c *call) ([]proto.Command, error) { return c.listCommands(ctx, filter) })
}

// LookUpCommands is FindCommands for an API that names a command by its process or its tag. History has
// no row for it, since it is only a step of the call that follows.
func (b *Sandbox) LookUpCommands(ctx context.Context, filter proto.CommandFilter) ([]proto.Command, error) {
	c, err := b.admit(request{route: proto.RouteCommands, query: filter})
	if err != nil {
		return nil, err
	}
	return c.listCommands(ctx, filter)
}

func (c *call) listCommands(ctx context.Context, filter proto.CommandFilter) ([]proto.Command, error) {
	if c.private = filter.Invocation; c.private {
		if err := c.caller.needFullAccess("see what commands were started with"); err != nil {
			return nil, err
		}
	}
	commands, err := askList(ctx, c, agentconn.CheckListedCommand)
	commands = slices.DeleteFunc(commands, func(listed proto.Command) bool { return !filter.Matches(&listed) }) // An agent of release 0.1.0 ignores the filter.
	secrets, secretsErr := c.hiddenFromCaller()
	for i := range commands {
		maskCommand(secrets, &commands[i])
	}
	return commands, cmp.Or(err, secretsErr)
}

// Command returns a command when it has ended, or as it stands after q.Wait.
func (b *Sandbox) Command(ctx context.Context, id string, q proto.CommandQuery) (*proto.Command, error) {
	return do(ctx, b, request{route: proto.RouteCommand, param: id, commandID: id, query: q}, func(c *call) (*proto.Command, error) {
		started := c.startingRequest()
		command, err := c.askCommand(ctx, started, q.Wait.Duration())
		if err != nil {
			command, err = c.recall(err, q.Encoding)
		}
		if err != nil || !b.caller.ReadOnly {
			return command, err
		}
		if started.NoRecord && command.Result != nil {
			command.Result = new(secret.Withheld(*command.Result))
		}
		secrets, err := b.secrets()
		maskCommand(secrets.WithEnv(started.Env), command)
		return command, err
	})
}

// Signal sends a signal to a command's process group.
func (b *Sandbox) Signal(ctx context.Context, id string, req proto.SignalRequest) (*proto.Command, error) {
	r := request{route: proto.RouteSignal, param: id, commandID: id, body: req, about: "with " + req.Signal}
	return do(ctx, b, r, func(c *call) (*proto.Command, error) { return c.askCommand(ctx, c.startingRequest(), 0) })
}

// Resize sets the size of a command's terminal.
func (b *Sandbox) Resize(ctx context.Context, id string, size proto.WindowSize) error {
	return doWithoutReply(ctx, b, request{route: proto.RouteResize, param: id, commandID: id, body: size}, func(c *call) error {
		return c.tell(ctx, c.forAgent(agentconn.Forever, agentconn.ObjectLimit)) // The command may wait in a session's queue.
	})
}

// Kill ends a command and all its descendants, and returns once they are gone.
func (b *Sandbox) Kill(ctx context.Context, id string, req proto.KillRequest) (*proto.Command, error) {
	return do(ctx, b, request{route: proto.RouteKill, param: id, commandID: id, body: req}, func(c *call) (*proto.Command, error) {
		return c.askCommand(ctx, c.startingRequest(), min(max(req.Grace.Duration(), 0), agentconn.Forever)+killTimeout)
	})
}

// Expect reads a command's output until a pattern matches, the command ends or the time is up.
func (b *Sandbox) Expect(ctx context.Context, id string, req proto.ExpectRequest) (*proto.ExpectReply, error) {
	return do(ctx, b, request{route: proto.RouteExpect, param: id, commandID: id, body: req}, func(c *call) (*proto.ExpectReply, error) {
		started := c.startingRequest()
		secrets, err := b.hiddenFromCaller()
		switch secrets = secrets.WithEnv(started.Env); {
		case err != nil:
		case started.NoRecord:
			err = b.caller.needFullAccess("read output that is not recorded")
		case len(req.Patterns) > 0 && !secrets.Empty():
			// Whether a pattern matches would tell a secret letter by letter.
			err = b.caller.needFullAccess("match patterns in output that may hold a secret")
		}
		if err != nil {
			return nil, err
		}
		reply, err := ask(ctx, c, c.forAgent(max(req.Timeout.Duration(), 0), agentconn.ResultLimit(assumedOutput)),
			func(e *proto.ExpectReply) error { return agentconn.CheckExpectation(id, len(req.Patterns), e) })
		if err != nil {
			return nil, err
		}
		if !b.caller.ReadOnly {
			c.delivered(ctx, reply.Result)
			return reply, nil
		}
		reply.Output, reply.Match = maskExcerpt(secrets, reply.Output, req.Encoding), maskExcerpt(secrets, reply.Match, req.Encoding)
		reply.Result = history.MaskResult(secrets, reply.Result)
		return reply, nil
	})
}

// SendInput writes to a command's stdin. It returns once the command has taken the input.
func (b *Sandbox) SendInput(ctx context.Context, id string, req proto.InputRequest) error {
	c, err := b.admit(request{route: proto.RouteInput, param: id, commandID: id, body: req})
	if err != nil {
		return err
	}
	data, err := decodeData(req.Data, req.Encoding)
	if err != nil {
		return err
	}
	recorded, started := c.request, c.startingRequest()
	recorded.body, recorded.upload = proto.InputRequest{Close: req.Close}, b.history.Upload(data, keepsInput(&started))
	return doWithoutReply(ctx, b, recorded, func(c *call) error {
		c.body = req
		return c.tell(ctx, c.forAgent(agentconn.Forever, agentconn.ObjectLimit))
	})
}

// startingRequest returns the request that started the call's command, as far as history knows it.
// If that command is not to be recorded, or may not be, neither is the reply to this call.
func (c *call) startingRequest() proto.ExecRequest {
	req := proto.ExecRequest{MaxOutput: assumedOutput}
	first, err := c.history.FindCommand(c.id.ID, c.commandID)
	switch {
	case first != nil && first.Request != nil:
		req = history.RequestOf(&first.Call)
	case err != nil || first != nil && first.Seq == 0:
		req.NoRecord = true
	}
	c.private = req.NoRecord
	return req
}

// askCommand sends a call whose reply is a command, and lets history see its result.
func (c *call) askCommand(ctx context.Context, started proto.ExecRequest, wait time.Duration) (*proto.Command, error) {
	command, err := ask(ctx, c, c.forAgent(wait, agentconn.ResultLimit(started.MaxOutput)),
		func(command *proto.Command) error { return agentconn.CheckCommand(c.commandID, command) })
	if err == nil && command.Result != nil {
		c.delivered(ctx, command.Result)
		c.tracker.noteResult(c.id, command.Result)
	}
	return command, err
}

// delivered adds the notice of a lost shell to a result that the agent gave for the caller. The result may be nil.
func (c *call) delivered(ctx context.Context, result *proto.Result) {
	if result != nil && result.Session != nil && !c.caller.ReadOnly {
		c.tracker.sessions.AddNotice(ctx, c.id.ID, result)
	}
}

func maskCommand(secrets secret.Set, command *proto.Command) {
	command.Text, command.Result = secrets.MaskShortened(command.Text), history.MaskResult(secrets, command.Result)
}

// maskExcerpt masks a part of a command's output that may start and end anywhere.
func maskExcerpt(secrets secret.Set, text string, encoding proto.Encoding) string {
	data, _ := decodeData(text, encoding) // What cannot be decoded is not passed on.
	masked := secrets.MaskPart(string(data), true, true)
	if encoding == proto.EncodingBase64 {
		return base64.StdEncoding.EncodeToString([]byte(masked))
	}
	return masked
}
