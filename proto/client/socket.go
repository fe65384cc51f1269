package client

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const socketBuffer = 32 << 10

// A socket is a WebSocket that ends with its context, and that several goroutines may write to.
type socket struct {
	ws      *websocket.Conn
	release func() bool
	explain func(error) error
	writing sync.Mutex
}

func (b base) socket(ctx context.Context, r request) (*socket, error) {
	target, err := b.url("ws", r)
	if err != nil {
		return nil, err
	}
	// The handshake heeds only a context's deadline, so cancellation is tied to the connection itself.
	release := func() bool { return false }
	dialer := websocket.Dialer{
		TLSClientConfig: b.tls,
		ReadBufferSize:  socketBuffer,
		WriteBufferSize: socketBuffer,
		NetDialContext: func(dialing context.Context, network, address string) (net.Conn, error) {
			nc, err := b.dial(dialing, network, address)
			if err == nil {
				release = context.AfterFunc(ctx, func() { _ = nc.Close() })
			}
			return nc, err
		},
	}
	ws, resp, err := dialer.DialContext(ctx, target, b.header(ctx))
	if resp != nil {
		defer resp.Body.Close()
	}
	if err != nil {
		release()
		if errors.Is(err, websocket.ErrBadHandshake) {
			return nil, b.refusal(resp)
		}
		return nil, b.broken(ctx, err)
	}
	ws.SetReadLimit(1 + proto.MaxFrame)
	return &socket{ws: ws, release: release, explain: func(err error) error { return b.broken(ctx, err) }}, nil
}

// write sends the parts as one message.
func (s *socket) write(kind int, parts ...[]byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	w, err := s.ws.NextWriter(kind)
	if err != nil {
		return s.explain(err)
	}
	for _, part := range parts {
		if _, err := w.Write(part); err != nil {
			return s.explain(err)
		}
	}
	if err := w.Close(); err != nil {
		return s.explain(err)
	}
	return nil
}

// writeData sends data as binary messages that each start with prefix.
func (s *socket) writeData(prefix, data []byte) (int, error) {
	for sent := 0; sent < len(data); sent += proto.MaxFrame {
		if err := s.write(websocket.BinaryMessage, prefix, data[sent:min(sent+proto.MaxFrame, len(data))]); err != nil {
			return sent, err
		}
	}
	return len(data), nil
}

func (s *socket) control(control proto.Control) error {
	text, err := encode(control)
	if err != nil {
		return err
	}
	return s.write(websocket.TextMessage, text)
}

func (s *socket) close() error {
	s.release()
	return s.ws.Close()
}
