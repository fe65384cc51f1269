package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

// A relay carries one command's stream between a caller and an agent, message by message.
type relay struct {
	id     string
	caller *callerSocket
	stdin  *history.Spool
	// transcript, if set, gets the output.
	transcript *history.Transcript
	// started is true once the caller has been told of the command, and relayed once the agent gave the result.
	started, relayed bool
	// fault is what the caller did wrong, if that is what ended the stream.
	fault atomic.Pointer[proto.Error]
}

func (s *Server) execStream(x *exchange) error {
	if err := errors.Join(noQuery(x), needUpgrade(x)); err != nil {
		return err
	}
	if err := x.upgrade(true); err != nil {
		return err
	}
	req, err := readStart(x.socket.ws)
	if err != nil {
		return err
	}
	l, err := s.newLaunch(req)
	if err != nil {
		return err
	}
	l.transcript = s.History.Transcript()
	r := &relay{id: l.req.ID, caller: x.socket, stdin: l.stdin, transcript: l.transcript}
	l.send = func(ctx context.Context, agent *agentconn.Agent) (*proto.Result, error) {
		socket, err := s.Guard.Dial(ctx, agent, x.request("", nil, 0, 0))
		if err != nil {
			return nil, err
		}
		defer socket.Close()
		if err := socket.Control(proto.Control{Type: proto.ControlStart, Start: &l.req}); err != nil {
			return nil, err
		}
		if l.req.Session != "" {
			return r.run(socket, agentconn.Forever) // it may be queued
		}
		return r.run(socket, 0)
	}
	result, err := s.start(x, l)
	if err != nil {
		return err
	}
	return r.finish(ended(&l.req, x.arrived, result), proto.AttachQuery{})
}

func readStart(ws *websocket.Conn) (req proto.ExecRequest, err error) {
	ws.SetReadLimit(maxBody)
	_ = ws.SetReadDeadline(time.Now().Add(headerTimeout)) // a closed connection fails the read too
	kind, message, err := ws.ReadMessage()
	if err != nil {
		return req, proto.CodeInvalidRequest.Errorf("cannot read the stream's first message: %w", err)
	}
	ws.SetReadLimit(1 + proto.MaxFrame)
	_ = ws.SetReadDeadline(time.Time{})
	control, err := decodeStrictly[proto.Control](bytes.NewReader(message))
	if kind == websocket.TextMessage && err != nil {
		return req, err
	}
	if kind != websocket.TextMessage || control.Type != proto.ControlStart || control.Start == nil {
		return req, proto.CodeInvalidRequest.Errorf("cannot open a stream with anything but a control message of type start")
	}
	return *control.Start, nil
}

func (s *Server) attach(x *exchange) error {
	id, err := x.param("id", "a command's id")
	if err != nil {
		return err
	}
	from, err := queryOf[proto.AttachQuery](x)
	if err = errors.Join(err, needUpgrade(x)); err != nil {
		return err
	}
	s.record(x, x.describeCommand(id, nil))
	if err := x.upgrade(true); err != nil {
		return err
	}
	r := &relay{id: id, caller: x.socket, stdin: s.History.Spool(false)}
	var result *proto.Result
	err = s.withAgent(x, func(ctx context.Context, agent *agentconn.Agent) error {
		socket, err := s.Guard.Dial(ctx, agent, x.request(id, nil, 0, 0))
		if err != nil {
			return err
		}
		defer socket.Close()
		result, err = r.run(socket, agentconn.Forever)
		return err
	})
	if sent := r.stdin.Upload(); sent.Size > 0 {
		x.entry.Sent(sent)
	}
	command := &proto.Command{Result: result}
	if first := s.recall(x, id, err); first != nil {
		req := history.RequestOf(first)
		command, err = ended(&req, first.Time, recordedResult(first, "")), nil
	}
	if err != nil {
		return err
	}
	x.recordAnswer(http.StatusSwitchingProtocols, nil)
	return r.finish(command, from)
}

// run relays until the agent gives the result, which it returns. The agent may take wait to start the command.
func (r *relay) run(agent *agentconn.Socket, wait time.Duration) (*proto.Result, error) {
	r.caller.listen(func(kind int, message []byte) error { return r.fromCaller(agent, kind, message) })
	go func() {
		<-r.caller.gone
		agent.Close()
	}()
	for {
		kind, message, err := agent.Read(wait)
		if fault := r.fault.Load(); fault != nil {
			return nil, fault
		}
		if errors.Is(err, io.EOF) {
			err = &agentconn.BrokenError{Err: io.ErrUnexpectedEOF}
		}
		if err != nil {
			return nil, err
		}
		if kind == websocket.BinaryMessage {
			if err := r.frame(message); err != nil {
				return nil, err
			}
			continue
		}
		control, err := agentconn.Decode(message, func(c *proto.Control) error { return agentconn.CheckControl(r.id, c) })
		switch {
		case err != nil:
		case control.Result != nil:
			r.relayed = true
			return control.Result, nil
		case control.Error != nil && r.started:
			err = control.Error
		case control.Error != nil:
			err = &agentconn.RefusedError{Reason: control.Error}
		case r.started == (control.Started != nil) && control.Type != "":
			err = agentconn.Malformed("a control message of type %s is out of order", control.Type)
		case control.Type != "":
			r.started, wait = true, agentconn.Forever
			err = r.caller.control(*control)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (r *relay) frame(message []byte) error {
	channel, data, err := proto.ParseFrame(message)
	if err != nil || channel == proto.ChannelStdin || !r.started {
		return agentconn.Malformed("unexpected frame %.20q", message)
	}
	if r.transcript != nil {
		r.transcript.Add(channel, data)
	}
	return r.caller.write(websocket.BinaryMessage, message)
}

func (r *relay) fromCaller(agent *agentconn.Socket, kind int, message []byte) error {
	var control proto.Control
	channel, data, err := proto.ParseFrame(message)
	switch {
	case kind == websocket.BinaryMessage && err == nil && channel == proto.ChannelStdin:
		_, _ = r.stdin.Write(data)
		return agent.Write(kind, message)
	case kind == websocket.TextMessage && json.Unmarshal(message, &control) == nil:
		if control.Type != proto.ControlResize && control.Type != proto.ControlCloseStdin {
			return nil
		}
		return agent.Control(proto.Control{Type: control.Type, Resize: control.Resize})
	}
	fault := proto.CodeInvalidRequest.Errorf("cannot read the message %.20q: want a frame on channel 0, or a control message", message)
	r.fault.Store(fault)
	agent.Close()
	return fault
}

// finish sends the command's result. Where that comes from history, what was kept of the output goes first.
func (r *relay) finish(command *proto.Command, from proto.AttachQuery) error {
	stdout, stderr := history.OutputsOf(command.Result)
	result := history.WithOutputs(command.Result, history.Output{}, history.Output{}, "")
	if !r.relayed && !r.started {
		command.Result = nil
		err := r.caller.control(proto.Control{Type: proto.ControlStarted, Started: command})
		if err == nil {
			err = r.recite(proto.ChannelStdout, proto.Stdout, stdout, from.StdoutOffset)
		}
		if err == nil {
			err = r.recite(proto.ChannelStderr, proto.Stderr, stderr, from.StderrOffset)
		}
		if err != nil {
			return err
		}
	}
	if err := r.caller.control(proto.Control{Type: proto.ControlResult, Result: result}); err != nil {
		return err
	}
	r.caller.finish()
	return nil
}

// recite sends the kept start of a stream, and a gap for the rest.
func (r *relay) recite(channel proto.Channel, stream proto.Stream, output history.Output, offset int64) error {
	kept := int64(len(output.Head))
	for data := range slices.Chunk(output.Head[min(offset, kept):], proto.MaxFrame) {
		if err := r.caller.write(websocket.BinaryMessage, append([]byte{byte(channel)}, data...)); err != nil {
			return err
		}
	}
	if offset = max(offset, kept); offset < output.Total {
		return r.caller.control(proto.Control{Type: proto.ControlGap, Gap: &proto.Gap{Stream: stream, Offset: offset, Bytes: output.Total - offset}})
	}
	return nil
}
