package link

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/background"
)

const (
	firstRedial = 5 * time.Millisecond
	lastRedial  = 250 * time.Millisecond
)

// DialFailure begins each report of a listener, and the kernel's error follows.
const DialFailure = "cannot connect to the supervisor: "

// Listen returns the agent's end. It dials path, and dials again for ever whenever the
// link drops, so Accept fails only after Close. It reports each new reason that it cannot.
func Listen(path string, report func(problem string)) net.Listener {
	ctx, cancel := context.WithCancel(context.Background())
	return &listener{address: &net.UnixAddr{Net: network, Name: path}, report: report, open: ctx, cancel: cancel}
}

type listener struct {
	address *net.UnixAddr
	report  func(string)
	open    context.Context
	cancel  context.CancelFunc

	mu      sync.Mutex // held by Accept
	link    *net.UnixConn
	unwatch func() bool
	delay   time.Duration
	// reported is the latest problem, and wasLinked is set once a dial has worked.
	reported  string
	wasLinked bool
}

func (l *listener) Accept() (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.open.Err() == nil {
		if l.link == nil {
			l.dial()
		} else if conn := l.receive(); conn != nil {
			l.delay = 0
			return conn, nil
		}
	}
	return nil, net.ErrClosed
}

// dial waits longer each time until a connection has come, so that a supervisor which
// accepts the link and drops it causes no busy loop.
func (l *listener) dial() {
	select {
	case <-time.After(l.delay):
	case <-l.open.Done():
		return
	}
	l.delay = min(max(2*l.delay, firstRedial), lastRedial)
	switch link, err := net.DialUnix(network, nil, l.address); {
	case err == nil:
		l.link, l.wasLinked = link, true
		l.unwatch = background.AfterDone(l.open, func() { _ = link.Close() })
	case errors.Is(err, unix.EAGAIN): // The supervisor's queue is full.
	case l.wasLinked && (errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ENOENT)): // It is restarting.
	case err.Error() != l.reported:
		l.reported = err.Error()
		l.report(DialFailure + l.reported)
	}
}

// receive returns nil if the link dropped, or if there was no descriptor to spare. The
// kernel then closes the connection, which is how the supervisor learns of it.
func (l *listener) receive() net.Conn {
	control := make([]byte, unix.CmsgSpace(4))
	n, controlLen, _, _, err := l.link.ReadMsgUnix(make([]byte, 1), control)
	if err != nil || n == 0 {
		l.unwatch()
		_ = l.link.Close()
		l.link = nil
		return nil
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlLen])
	if err != nil || len(messages) == 0 {
		return nil
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) == 0 {
		return nil
	}
	conn, _ := connOf(fds[0])
	return conn
}

func (l *listener) Close() error {
	l.cancel()
	return nil
}

func (l *listener) Addr() net.Addr { return l.address }
