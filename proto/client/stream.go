package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Stream is a live connection to a command. One goroutine calls Copy, while
// others may send input. Closing it leaves the command running.
type Stream struct {
	// Command is the command as it stood when the stream opened.
	Command proto.Command
	// OnGap, if set, is told of output that was no longer kept.
	OnGap func(proto.Gap)

	socket    *socket
	malformed func(format string, args ...any) error
	message   bytes.Buffer
	result    *proto.Result
}

// Stream starts a command whose output comes uncapped and byte for byte. The
// command waits while Copy's writers do. The stream ends with ctx.
func (a *Agent) Stream(ctx context.Context, req proto.ExecRequest) (*Stream, error) {
	socket, err := a.base.socket(ctx, request{route: proto.RouteExecStream})
	if err != nil {
		return nil, err
	}
	if err := socket.control(proto.Control{Type: proto.ControlStart, Start: &req}); err != nil {
		_ = socket.close()
		return nil, err
	}
	return a.base.stream(socket)
}

// Attach reads a command's output from the given offsets. Unless q.Live is set, it never slows
// the command: a reader that falls behind gets a gap. The stream ends with ctx.
func (a *Agent) Attach(ctx context.Context, id string, q proto.AttachQuery) (*Stream, error) {
	socket, err := a.base.socket(ctx, request{route: proto.RouteAttach, param: id, query: q})
	if err != nil {
		return nil, err
	}
	return a.base.stream(socket)
}

// stream waits for the server's first word: that the command started, or its result if it could not.
func (b base) stream(socket *socket) (*Stream, error) {
	s := &Stream{socket: socket, malformed: b.malformed}
	for s.Command.ID == "" && s.result == nil {
		if err := s.receive(nil, nil); err != nil {
			_ = socket.close()
			return nil, err
		}
	}
	if s.Command.ID == "" {
		s.Command = proto.Command{ID: s.result.ID, State: proto.CommandEnded, Result: s.result}
	}
	return s, nil
}

// Copy writes the command's output to stdout and stderr until it ends, and returns
// its result, which has no output. A stream that breaks is an error, never a result.
func (s *Stream) Copy(stdout, stderr io.Writer) (*proto.Result, error) {
	for s.result == nil {
		if err := s.receive(stdout, stderr); err != nil {
			return nil, err
		}
	}
	return s.result, nil
}

func (s *Stream) receive(stdout, stderr io.Writer) error {
	kind, r, err := s.socket.ws.NextReader()
	if err == nil {
		s.message.Reset()
		_, err = s.message.ReadFrom(r)
	}
	if err != nil {
		return s.socket.explain(err)
	}
	if kind == websocket.TextMessage {
		return s.obey(s.message.Bytes())
	}
	channel, data, err := proto.ParseFrame(s.message.Bytes())
	if err != nil || channel == proto.ChannelStdin || s.Command.ID == "" {
		return s.malformed("unexpected frame %.20q", s.message.Bytes())
	}
	w := stdout
	if channel == proto.ChannelStderr {
		w = stderr
	}
	if w == nil {
		return nil
	}
	if _, err := w.Write(data); err != nil {
		return fmt.Errorf("cannot write the command's output: %w", err)
	}
	return nil
}

func (s *Stream) obey(text []byte) error {
	var control proto.Control
	if err := json.Unmarshal(text, &control); err != nil {
		return s.malformed("%w", err)
	}
	switch {
	case control.Type == proto.ControlError && control.Error != nil:
		return control.Error
	case control.Type == proto.ControlResult && control.Result != nil:
		s.result = control.Result
	case control.Type == proto.ControlStarted && control.Started != nil && s.Command.ID == "":
		s.Command = *control.Started
	case control.Type == proto.ControlGap && control.Gap != nil && s.OnGap != nil:
		s.OnGap(*control.Gap)
	}
	return nil
}

// Write sends input to a command that has OpenStdin or a Terminal. It blocks while
// the command does not read.
func (s *Stream) Write(p []byte) (int, error) {
	return s.socket.writeData([]byte{byte(proto.ChannelStdin)}, p)
}

// CloseStdin ends the command's input.
func (s *Stream) CloseStdin() error {
	return s.socket.control(proto.Control{Type: proto.ControlCloseStdin})
}

// Resize sets the size of the command's terminal.
func (s *Stream) Resize(size proto.WindowSize) error {
	return s.socket.control(proto.Control{Type: proto.ControlResize, Resize: &size})
}

// Close ends the connection.
func (s *Stream) Close() error { return s.socket.close() }
