package api

import (
	"encoding/json"
	"time"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

func execStream(x *exchange) error {
	if err := x.upgrade(true); err != nil {
		return err
	}
	req, release, err := readStart(x)
	if err != nil {
		return err
	}
	defer release()
	x.socket.listen()
	return x.socket.sendResult(x.box.Stream(x.ctx, req, x.socket))
}

// readStart reads the request with which a caller opens a stream. release returns its share of the memory budget.
func readStart(x *exchange) (req proto.ExecRequest, release func(), err error) {
	ws := x.socket.ws
	ws.SetReadLimit(0)
	_ = ws.SetReadDeadline(time.Now().Add(headerTimeout)) // On a closed connection the read fails too.
	kind, message, err := ws.NextReader()
	if err != nil {
		return req, nil, proto.CodeInvalidRequest.Errorf("cannot read the stream's first message: %w", err)
	}
	text, release, err := x.bodies.Read(x.ctx, message, -1, maxBody)
	if err != nil {
		return req, nil, err
	}
	ws.SetReadLimit(1 + proto.MaxFrame)
	_ = ws.SetReadDeadline(time.Time{})
	control, err := decodeStrictly[proto.Control](text)
	if kind != websocket.TextMessage || err == nil && (control.Type != proto.ControlStart || control.Start == nil) {
		err = proto.CodeInvalidRequest.Errorf("cannot open a stream with anything but a control message of type start")
	}
	if err != nil {
		release()
		return req, nil, err
	}
	return *control.Start, release, nil
}

func attach(x *exchange, from proto.AttachQuery) error {
	if err := ident.Check("a command's id", x.param("id")); err != nil {
		return err
	}
	if err := x.upgrade(true); err != nil {
		return err
	}
	x.socket.listen()
	return x.socket.sendResult(x.box.Attach(x.ctx, x.param("id"), from, x.socket))
}

// parseInput reads a caller's message on a command's stream. The result is empty for a control message that is to be skipped.
func parseInput(kind int, data []byte) (calls.Message, error) {
	var control proto.Control
	switch channel, _, err := proto.ParseFrame(data); {
	case kind == websocket.BinaryMessage && err == nil && channel == proto.ChannelStdin:
		return calls.Message{Frame: data}, nil
	case kind != websocket.TextMessage || json.Unmarshal(data, &control) != nil:
		return calls.Message{}, proto.CodeInvalidRequest.Errorf("cannot read the message %.20q: want a frame on channel 0, or a control message", data)
	case control.Type == proto.ControlResize, control.Type == proto.ControlCloseStdin:
		return calls.Message{Control: &proto.Control{Type: control.Type, Resize: control.Resize}}, nil
	}
	return calls.Message{}, nil
}

// sendResult ends a command's stream with its result, unless err is set.
func (c *callerSocket) sendResult(result *proto.Result, err error) error {
	if err == nil {
		err = c.Send(calls.Message{Control: &proto.Control{Type: proto.ControlResult, Result: result}})
	}
	if err == nil {
		c.finish()
	}
	return err
}
