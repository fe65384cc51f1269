package client

import (
	"context"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Exec runs a command and returns its result, with the output capped. If ctx ends
// first, the command goes on, and can be found by its id.
func (a *Agent) Exec(ctx context.Context, req proto.ExecRequest) (*proto.Result, error) {
	return one[proto.Result](ctx, a.base, request{route: proto.RouteExec, json: req})
}

// Detach starts a command and returns without waiting for it.
func (a *Agent) Detach(ctx context.Context, req proto.ExecRequest) (*proto.Command, error) {
	return one[proto.Command](ctx, a.base, request{route: proto.RouteDetach, json: req})
}

// Commands lists the commands that run or ended recently.
func (a *Agent) Commands(ctx context.Context) ([]proto.Command, error) {
	return list[proto.Command](ctx, a.base, request{route: proto.RouteCommands})
}

// FindCommands lists those of the commands that match filter.
func (a *Agent) FindCommands(ctx context.Context, filter proto.CommandFilter) ([]proto.Command, error) {
	return list[proto.Command](ctx, a.base, request{route: proto.RouteCommands, query: filter})
}

// Command returns a command when it has ended, or as it stands after q.Wait.
func (a *Agent) Command(ctx context.Context, id string, q proto.CommandQuery) (*proto.Command, error) {
	return one[proto.Command](ctx, a.base, request{route: proto.RouteCommand, param: id, query: q})
}

// Wait blocks until a command has ended, and returns its result.
func (a *Agent) Wait(ctx context.Context, id string) (*proto.Result, error) {
	// A server cannot always see that a caller has left, so each request is held for a limited time.
	q := proto.CommandQuery{WaitQuery: proto.WaitQuery{Wait: proto.MillisOf(time.Minute)}}
	for {
		command, err := a.Command(ctx, id, q)
		if err != nil {
			return nil, err
		}
		if command.Result != nil {
			return command.Result, nil
		}
	}
}

// Expect reads a command's output until a pattern matches, the command ends or the time is up.
func (a *Agent) Expect(ctx context.Context, id string, req proto.ExpectRequest) (*proto.ExpectReply, error) {
	return one[proto.ExpectReply](ctx, a.base, request{route: proto.RouteExpect, param: id, json: req})
}

// SendInput writes to a command's stdin.
func (a *Agent) SendInput(ctx context.Context, id string, req proto.InputRequest) error {
	return a.base.send(ctx, request{route: proto.RouteInput, param: id, json: req})
}

// Signal sends a signal, such as "INT", to a command's process group.
func (a *Agent) Signal(ctx context.Context, id, signal string) (*proto.Command, error) {
	return one[proto.Command](ctx, a.base, request{route: proto.RouteSignal, param: id, json: proto.SignalRequest{Signal: signal}})
}

// Resize sets the size of a command's terminal. It does nothing to a command that has none.
func (a *Agent) Resize(ctx context.Context, id string, size proto.WindowSize) error {
	return a.base.send(ctx, request{route: proto.RouteResize, param: id, json: size})
}

// Kill ends a command and all its descendants, and returns once they are gone.
func (a *Agent) Kill(ctx context.Context, id string, req proto.KillRequest) (*proto.Command, error) {
	return one[proto.Command](ctx, a.base, request{route: proto.RouteKill, param: id, json: req})
}
