package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/command"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/output"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// A stream's frames are small until its command fills one.
	smallFrame = 8 << 10
	inputPiece = 32 << 10
	// maxControl bounds each control message but the first.
	maxControl = 4 << 10
	// closeTimeout is how long a client has to close its side after the last message.
	closeTimeout = 5 * time.Second
)

func (s *Server) execStream(c *Call) error {
	socket, err := c.Upgrade()
	if err != nil {
		return err
	}
	req, err := readStart(c, socket)
	if err != nil {
		return refuse(c, socket, err)
	}
	started, reader, err := s.Commands.Start(c.Context(), *req, s.Sessions, true)
	if err != nil {
		return refuse(c, socket, err)
	}
	return s.relay(c, socket, started, reader)
}

func readStart(c *Call, socket *websocket.Conn) (*proto.ExecRequest, error) {
	_ = socket.SetReadDeadline(time.Now().Add(stallTimeout))
	defer socket.SetReadDeadline(time.Time{}) //nolint:errcheck // if it is closed, the next read says so
	kind, message, err := socket.NextReader()
	if err != nil {
		return nil, err
	}
	var control proto.Control
	if kind == websocket.TextMessage {
		if err := c.withAll(message, -1, func(data []byte) error { return decodeJSON(data, &control) }); err != nil {
			return nil, err
		}
	}
	if control.Type != proto.ControlStart || control.Start == nil {
		return nil, proto.CodeInvalidRequest.Errorf("cannot start a command: the stream's first message is not of type start").
			WithHint(`send {"type": "start", "start": {"argv": [...]}} as text`)
	}
	return control.Start, nil
}

// refuse tells the client why its stream ends.
func refuse(c *Call, socket *websocket.Conn, err error) error {
	c.conn.unread.Store(true)
	c.HTTP.SetStatusCode(proto.ErrorOf(err).Code.Status())
	_ = socket.WriteJSON(proto.Control{Type: proto.ControlError, Error: proto.ErrorOf(err)}) // it may have gone
	return err
}

func (s *Server) attach(c *Call) error {
	q, err := Query[proto.AttachQuery](c)
	if err != nil {
		return err
	}
	found, err := s.Commands.Hold(c.Param)
	if err != nil {
		return err
	}
	socket, err := c.Upgrade()
	if err != nil {
		s.Commands.Release(found, false)
		return err
	}
	if q.Live {
		return s.relay(c, socket, found, found.Output().Pacer())
	}
	return s.relay(c, socket, found, found.Output().Reader(q.StdoutOffset, q.StderrOffset))
}

// relay carries a held command's output and input until it ends or the client leaves.
func (s *Server) relay(c *Call, socket *websocket.Conn, cmd *command.Command, reader *output.Reader) (err error) {
	c.commandID = cmd.ID()
	ctx, cancel := context.WithCancelCause(c.Context())
	received := make(chan struct{})
	hangUp := newHangUpCheck(socket, func() { cancel(errClientGone) })
	background.Go(func() {
		defer close(received)
		cancel(s.safely(c, func(*Call) error { return receive(ctx, socket, cmd, hangUp) }))
	})
	defer func() {
		cancel(nil)
		_ = socket.SetReadDeadline(time.Now().Add(closeTimeout))
		<-received
	}()
	defer func() { s.Commands.Release(cmd, err == nil) }()
	defer reader.Close()

	if described := cmd.Describe(); described.Result == nil || described.Result.Outcome != proto.OutcomeNotStarted {
		if err := socket.WriteJSON(proto.Control{Type: proto.ControlStarted, Started: described}); err != nil {
			return err
		}
	}
	if err := sendOutput(ctx, socket, reader, s.Commands.Budget()); err != nil {
		if errors.Is(err, errClientGone) {
			return err
		}
		return refuse(c, socket, err)
	}
	if err := socket.WriteJSON(proto.Control{Type: proto.ControlResult, Result: cmd.Describe().Result}); err != nil {
		return err
	}
	_ = socket.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")) // the client has its result
	return nil
}

// sendOutput returns nil once the command has ended and all is sent.
func sendOutput(ctx context.Context, socket *websocket.Conn, reader *output.Reader, budget *memory.Share) error {
	frame := make([]byte, 1+smallFrame)
	defer func() { budget.Return(int64(len(frame) - 1 - smallFrame)) }()
	for {
		chunk, err := reader.Read(ctx, frame[1:])
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case chunk.Gap != nil:
			err = socket.WriteJSON(proto.Control{Type: proto.ControlGap, Gap: chunk.Gap})
		default:
			if frame[0] = byte(proto.ChannelStdout); chunk.Stream == proto.Stderr {
				frame[0] = byte(proto.ChannelStderr)
			}
			err = socket.WriteMessage(websocket.BinaryMessage, frame[:1+chunk.N])
		}
		if err != nil {
			return errClientGone
		}
		if chunk.N == smallFrame && len(frame) == 1+smallFrame && budget.Take(proto.MaxFrame-smallFrame) {
			frame = make([]byte, 1+proto.MaxFrame)
		}
	}
}

// receive passes on the client's input until it leaves. Input for a command that
// takes none, or has ended, is dropped, as it is when a pipeline's reader exits.
func receive(ctx context.Context, socket *websocket.Conn, cmd *command.Command, hangUp *hangUpCheck) error {
	var buffer []byte
	for {
		kind, message, err := socket.NextReader()
		if err != nil {
			return errClientGone
		}
		err = hangUp.during(func() error {
			if kind == websocket.TextMessage {
				return applyControl(ctx, message, cmd)
			}
			if buffer == nil {
				buffer = make([]byte, inputPiece)
			}
			return writeInput(ctx, message, cmd, buffer)
		})
		if err != nil {
			return err
		}
	}
}

func applyControl(ctx context.Context, message io.Reader, cmd *command.Command) error {
	var control proto.Control
	if err := json.NewDecoder(io.LimitReader(message, maxControl)).Decode(&control); err != nil {
		return proto.CodeInvalidRequest.Errorf("cannot read a control message: %w", err)
	}
	switch {
	case control.Type == proto.ControlResize && control.Resize != nil:
		_ = cmd.Resize(ctx, *control.Resize)
	case control.Type == proto.ControlCloseStdin:
		if input, err := cmd.Input(ctx); err == nil {
			_ = input.Close(ctx)
		}
	}
	return nil
}

func writeInput(ctx context.Context, message io.Reader, cmd *command.Command, buffer []byte) error {
	n, _ := io.ReadFull(message, buffer[:1])
	if channel, _, err := proto.ParseFrame(buffer[:n]); err != nil || channel != proto.ChannelStdin {
		return proto.CodeInvalidRequest.Errorf("cannot read a stream frame: input starts with a channel byte of 0")
	}
	input, refused := cmd.Input(ctx)
	for readErr := error(nil); readErr == nil && refused == nil; {
		n, readErr = io.ReadFull(message, buffer)
		refused = input.Write(ctx, buffer[:n])
	}
	return nil
}
