package calls

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

// A Message is one message of a command's stream. It has either a frame, which is a
// [proto.Channel] followed by data, or a control message.
type Message struct {
	Frame   []byte
	Control *proto.Control
}

// A Peer is the caller's end of a command's stream. When the caller leaves, the call's context must end.
type Peer interface {
	// Input has frames of stdin, and control messages that resize the terminal or close stdin.
	// It is not read while the command does not take its input.
	Input() <-chan Message
	// Send gets the control message that the command has started, and then frames and gaps.
	// A frame is valid until Send returns, and the command waits meanwhile.
	Send(Message) error
}

// Stream runs a command and sends its output to peer as it comes. The result has no output.
func (b *Sandbox) Stream(ctx context.Context, req proto.ExecRequest, peer Peer) (*proto.Result, error) {
	l, err := b.newLaunch(proto.RouteExecStream, req)
	if err != nil {
		return nil, err
	}
	l.transcript, l.input = b.history.Transcript(), &inputSpool{spool: b.history.Spool(keepsInput(&l.req)), initial: l.stdin}
	r := &relay{id: l.req.ID, peer: peer, input: l.input, transcript: l.transcript}
	result, err := l.run(ctx, func(ctx context.Context, agent *agentconn.Agent) (*proto.Result, error) {
		socket, err := b.limits.Dial(ctx, agent, l.forAgent(0, 0))
		if err != nil {
			return nil, err
		}
		defer socket.Close()
		if err := socket.Control(proto.Control{Type: proto.ControlStart, Start: &l.req}); err != nil {
			return nil, err
		}
		if l.req.Session != "" {
			return r.run(socket, agentconn.Forever) // It may wait in the session's queue.
		}
		return r.run(socket, 0)
	})
	if err != nil {
		return nil, err
	}
	return r.finish(endedCommand(&l.req, l.began, result), proto.AttachQuery{})
}

// Attach sends a command's output to peer from the given offsets, until it ends. The result has no output.
func (b *Sandbox) Attach(ctx context.Context, id string, from proto.AttachQuery, peer Peer) (*proto.Result, error) {
	r := &relay{id: id, peer: peer, input: &inputSpool{spool: b.history.Spool(false)}}
	command, err := do(ctx, b, request{route: proto.RouteAttach, param: id, commandID: id, query: from}, func(c *call) (*proto.Command, error) {
		var result *proto.Result
		err := c.withAgent(ctx, func(ctx context.Context, agent *agentconn.Agent) error {
			socket, err := b.limits.Dial(ctx, agent, c.forAgent(0, 0))
			if err != nil {
				return err
			}
			defer socket.Close()
			result, err = r.run(socket, agentconn.Forever)
			return err
		})
		c.private = true
		if r.input.giveTo(c.entry); err != nil {
			return c.recall(err, "")
		}
		c.delivered(ctx, result)
		c.tracker.explainStop(c.id.ID, result)
		return &proto.Command{Result: result}, nil
	})
	if err != nil {
		return nil, err
	}
	return r.finish(command, from)
}

// An inputSpool collects the input that a caller streams, after any that its request had.
type inputSpool struct {
	spool    *history.Spool
	initial  []byte
	streamed bool
}

func (s *inputSpool) add(data []byte) {
	if len(data) > 0 {
		_, _ = s.spool.Write(s.initial)
		_, _ = s.spool.Write(data)
		s.initial, s.streamed = nil, true
	}
}

// giveTo does nothing for a nil spool, or if no input was streamed.
func (s *inputSpool) giveTo(entry *history.Entry) {
	if s != nil && s.streamed {
		entry.Sent(s.spool)
	}
}

// A relay carries one command's stream between a caller and an agent, message by message.
type relay struct {
	id    string
	peer  Peer
	input *inputSpool
	// transcript, if set, gets the output.
	transcript *history.Transcript
	// heard is true once the agent has told the caller of the command, or has given its result.
	heard bool
}

// run relays until the agent gives the result, which it returns. The agent may take wait to start the command.
func (r *relay) run(agent *agentconn.Socket, wait time.Duration) (*proto.Result, error) {
	var forwarder sync.WaitGroup
	done := make(chan struct{})
	forwarder.Go(func() { r.forwardInput(agent, done) })
	defer forwarder.Wait()
	defer agent.Close()
	defer close(done)
	for {
		isFrame, message, err := agent.Read(wait)
		var result *proto.Result
		switch {
		case errors.Is(err, io.EOF):
			err = &agentconn.BrokenError{Err: io.ErrUnexpectedEOF}
		case err != nil:
		case isFrame:
			err = r.relayFrame(message)
		default:
			result, err = r.relayControl(message)
		}
		if result != nil || err != nil {
			return result, err
		}
		if r.heard {
			wait = agentconn.Forever
		}
	}
}

func (r *relay) relayFrame(frame []byte) error {
	channel, data, err := proto.ParseFrame(frame)
	if err != nil || channel == proto.ChannelStdin || !r.heard {
		return agentconn.Malformed("unexpected frame %.20q", frame)
	}
	if r.transcript != nil {
		r.transcript.Add(channel, data)
	}
	return r.peer.Send(Message{Frame: frame})
}

func (r *relay) relayControl(text []byte) (*proto.Result, error) {
	control, err := agentconn.Decode(text, func(c *proto.Control) error { return agentconn.CheckControl(r.id, c) })
	switch {
	case err != nil || control.Type == "":
		return nil, err
	case control.Result != nil:
		r.heard = true
		return control.Result, nil
	case control.Error != nil && r.heard:
		return nil, control.Error
	case control.Error != nil:
		return nil, &agentconn.RefusedError{Reason: control.Error}
	case r.heard == (control.Started != nil):
		return nil, agentconn.Malformed("a control message of type %s is out of order", control.Type)
	}
	r.heard = true
	return nil, r.peer.Send(Message{Control: control})
}

// forwardInput ends at the first failure, which the reader of the socket meets too.
func (r *relay) forwardInput(agent *agentconn.Socket, done <-chan struct{}) {
	for err := error(nil); err == nil; {
		select {
		case <-done:
			return
		case message, open := <-r.peer.Input():
			switch {
			case !open:
				return
			case message.Control != nil:
				err = agent.Control(*message.Control)
			default:
				r.input.add(message.Frame[1:])
				err = agent.Write(message.Frame)
			}
		}
	}
}

// finish returns the command's result without its output. If the result comes from history, it
// first sends what was kept of the output.
func (r *relay) finish(command *proto.Command, from proto.AttachQuery) (*proto.Result, error) {
	stdout, stderr := history.OutputsOf(command.Result)
	result := history.WithOutputs(command.Result, history.Output{}, history.Output{}, "")
	if r.heard {
		return result, nil
	}
	if command.Result = nil; from.Live {
		from.StdoutOffset, from.StderrOffset = stdout.Total, stderr.Total
	}
	return result, cmp.Or(
		r.peer.Send(Message{Control: &proto.Control{Type: proto.ControlStarted, Started: command}}),
		r.sendRecorded(proto.ChannelStdout, proto.Stdout, stdout, from.StdoutOffset),
		r.sendRecorded(proto.ChannelStderr, proto.Stderr, stderr, from.StderrOffset),
	)
}

// sendRecorded sends the kept start of a stream, and a gap for the rest.
func (r *relay) sendRecorded(channel proto.Channel, name proto.Stream, output history.Output, offset int64) error {
	kept := int64(len(output.Head))
	for data := range slices.Chunk(output.Head[min(offset, kept):], proto.MaxFrame) {
		if err := r.peer.Send(Message{Frame: append([]byte{byte(channel)}, data...)}); err != nil {
			return err
		}
	}
	if offset = max(offset, kept); offset >= output.Total {
		return nil
	}
	return r.peer.Send(Message{Control: &proto.Control{Type: proto.ControlGap, Gap: &proto.Gap{Stream: name, Offset: offset, Bytes: output.Total - offset}}})
}
