package api

import (
	"context"
	"errors"
	"io"
	"strconv"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// forwardPort dials before it answers the handshake, so that a port where nothing listens is an error reply.
func forwardPort(x *exchange) error {
	port, err := strconv.ParseUint(x.param("port"), 10, 16)
	if err != nil || port == 0 {
		return proto.CodeInvalidRequest.Errorf("cannot use %.40q as a port", x.param("port")).WithHint("use a number from 1 to 65535")
	}
	if err := x.needUpgrade(); err != nil {
		return err
	}
	tunnel, err := x.box.DialPort(x.ctx, uint16(port))
	if err != nil {
		return err
	}
	defer tunnel.Close()
	if err := x.upgrade(false); err != nil {
		return err
	}
	defer context.AfterFunc(x.ctx, tunnel.Close)()
	x.socket.listen()
	go func() {
		for message := range x.socket.Input() {
			_ = tunnel.Send(message.Frame) // If this fails, so does Receive.
		}
	}()
	for err == nil {
		var data []byte
		if data, err = tunnel.Receive(); err == nil {
			err = x.socket.Send(calls.Message{Frame: data})
		}
	}
	if errors.Is(err, io.EOF) {
		x.socket.finish()
	} else {
		x.socket.abort()
	}
	return nil
}
