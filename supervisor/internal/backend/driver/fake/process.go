package fake

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
)

// ErrCrashed is what a process gets for all that it tried after its crash.
var ErrCrashed = errors.New("the supervisor's process has crashed")

// A Process is one life of a supervisor. Goroutines cannot be killed, so a crash is modelled in two
// stages. After Crash, each of the process's calls and connections blocks, and nothing gets through
// in either direction. After Exit they all fail, so that its goroutines can end.
type Process struct {
	crashed atomic.Bool
	life    context.Context
	exit    context.CancelFunc
}

// NewProcess returns a process that is alive.
func NewProcess() *Process {
	p := &Process{}
	p.life, p.exit = context.WithCancel(context.Background())
	return p
}

// Crash cuts the process off. It does not block, so a [Hook] may call it.
func (p *Process) Crash() { p.crashed.Store(true) }

// Crashed reports whether Crash or Exit was called.
func (p *Process) Crashed() bool { return p.crashed.Load() }

// Exit closes the process's connections, and fails its calls.
func (p *Process) Exit() {
	p.Crash()
	p.exit()
}

// check returns at once while the process is alive.
func (p *Process) check() error {
	if !p.Crashed() {
		return nil
	}
	<-p.life.Done()
	return ErrCrashed
}

// Listen returns a listener of the process, and a function that connects a client to it.
func (p *Process) Listen() (net.Listener, func(context.Context) (net.Conn, error)) {
	l := newListener()
	context.AfterFunc(p.life, l.refuse)
	return l, func(ctx context.Context) (net.Conn, error) {
		own, peer := p.pipe()
		if err := l.offer(ctx, own); err != nil {
			return nil, err
		}
		return peer, nil
	}
}

// pipe returns the two ends of a connection, of which the first belongs to the process.
func (p *Process) pipe() (own, peer net.Conn) {
	own, peer = net.Pipe()
	return &processConn{closeWith(p.life, own), p}, peer
}

type processConn struct {
	net.Conn
	process *Process
}

func (c *processConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err := c.process.check(); err != nil {
		return 0, err
	}
	return n, err
}

func (c *processConn) Write(p []byte) (int, error) {
	if err := c.process.check(); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// closeWith returns a connection that is closed when its owner's life ends.
func closeWith(life context.Context, conn net.Conn) net.Conn {
	return &ownedConn{conn, context.AfterFunc(life, func() { _ = conn.Close() })}
}

type ownedConn struct {
	net.Conn
	release func() bool
}

func (c *ownedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// A listener accepts the connections that it is offered.
type listener struct {
	conns           chan net.Conn
	closed, refused chan struct{}
	close, refuse   func()
}

func newListener() *listener {
	l := &listener{conns: make(chan net.Conn), closed: make(chan struct{}), refused: make(chan struct{})}
	l.close, l.refuse = sync.OnceFunc(func() { close(l.closed) }), sync.OnceFunc(func() { close(l.refused) })
	return l
}

// offer closes conn unless it is accepted.
func (l *listener) offer(ctx context.Context, conn net.Conn) (err error) {
	select {
	case l.conns <- conn:
		return nil
	case <-l.refused:
		err = errors.New("connection refused")
	case <-ctx.Done():
		err = ctx.Err()
	}
	_ = conn.Close()
	return err
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.refuse()
	l.close()
	return nil
}

func (*listener) Addr() net.Addr { return &net.UnixAddr{Net: "memory", Name: "memory"} }
