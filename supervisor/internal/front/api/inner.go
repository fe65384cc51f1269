package api

import (
	"context"
	"net"
	"net/http"
	"sync"

	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// Connect returns a client of the native API that has the name and rights of r's caller,
// for a handler given to [Server.Mount]. It stays within this process, and ends with r.
func (s *Server) Connect(r *http.Request) *client.Client {
	return s.connectAs(r.Context(), callerOf(r))
}

// NeedFullAccess refuses a read-only caller of a handler given to [Server.Mount].
func (s *Server) NeedFullAccess(r *http.Request, to string) error {
	return callerOf(r).needFullAccess(to)
}

func callerOf(r *http.Request) caller {
	as, known := r.Context().Value(callerKey{}).(caller)
	if !known {
		panic("api: the request did not come through Mount")
	}
	return as
}

func (s *Server) connectAs(life context.Context, as caller) *client.Client {
	c, _ := client.New("unix:///bulkhead", client.WithDialer(func(ctx context.Context) (net.Conn, error) { // the address is valid
		near, far := net.Pipe()
		select {
		case s.inner.conns <- &pipeConn{Conn: far, caller: as}:
			context.AfterFunc(life, func() { _ = near.Close() })
			return near, nil
		case <-s.inner.closed:
			return nil, errStopping
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}))
	return c
}

// A pipeConn is the server's end of a connection that the supervisor makes to itself.
type pipeConn struct {
	net.Conn
	caller caller
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	close  func()
}

func newPipeListener() *pipeListener {
	closed := make(chan struct{})
	return &pipeListener{conns: make(chan net.Conn), closed: closed, close: sync.OnceFunc(func() { close(closed) })}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.close()
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: "inner"} }
