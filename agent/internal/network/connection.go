package network

import (
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// slotWait is how long connections wait in the kernel's queue for any other to end, before they are reset.
const slotWait = 5 * time.Second

// A Connection is a program's, on its way out of the sandbox.
type Connection struct {
	TCP *net.TCPConn
	// Unsent is what has been read from the program and is the server's.
	Unsent []byte

	proxied *proxyRequest
	release func()
}

// Close ends the connection.
func (c *Connection) Close() {
	threads.Brief.Lock()
	defer threads.Brief.Unlock()
	_ = c.TCP.Close()
	c.release()
}

// refuse makes the connection fail in a way that no program takes for an empty reply.
func (c *Connection) refuse(answer egress.Answer) {
	if c.proxied != nil {
		c.write(proxyRefusal(answer))
	} else {
		_ = c.TCP.SetLinger(0)
	}
	c.Close()
}

// write is for a few bytes on a new connection, which never blocks.
func (c *Connection) write(text string) {
	raw, _ := c.TCP.SyscallConn()           // fails only for a nil connection
	_, _ = threads.Write(raw, []byte(text)) // the next read tells if the program has gone
}

// acceptConnections leaves half of the agent's WebSockets to commands, however many connections they make.
func (g *Gateway) acceptConnections(listener net.Listener) {
	slots := make(chan struct{}, min(egress.MaxConnections, memory.MaxSockets(g.budget())/2))
	// wait is zero from a wait in vain until a slot is free again.
	wait := slotWait
	for {
		accepted, err := listener.Accept()
		if err != nil {
			time.Sleep(errorPause)
			continue
		}
		c := &Connection{TCP: accepted.(*net.TCPConn), release: func() {}} //nolint:errcheck // a TCP listener makes nothing else
		if !acquire(slots, wait) {
			wait = 0
			g.refuse(c, egress.Answer{Verdict: proto.NetworkBusy, Message: fmt.Sprintf("a connection was reset because %d were open, which is the most in this sandbox", cap(slots))})
			continue
		}
		wait, c.release = slotWait, sync.OnceFunc(func() { <-slots })
		if to, redirected := originalDestination(c.TCP); redirected {
			g.ask(c, g.names.hostAt(to.Addr()), to.Port())
		} else {
			background.Go(func() { g.askAsProxy(c) })
		}
	}
}

func acquire(slots chan<- struct{}, wait time.Duration) bool {
	select {
	case slots <- struct{}{}:
		return true
	default:
	}
	select {
	case slots <- struct{}{}:
		return true
	case <-time.After(wait):
		return false
	}
}

func (g *Gateway) ask(c *Connection, host string, port uint16) {
	g.requests.send(&request{Request: egress.Request{Host: host, Port: port}, connection: c, end: func(answer egress.Answer) { g.refuse(c, answer) }})
}

// refuse records the failure first, so that it is there when the program has ended.
func (g *Gateway) refuse(c *Connection, answer egress.Answer) {
	g.failures.add(answer)
	c.refuse(answer)
}

// Claim hands a connection to the supervisor that has dialled its server. The caller closes it.
func (g *Gateway) Claim(id uint64) (*Connection, error) {
	r := g.requests.take(id)
	if r == nil || r.connection == nil {
		return nil, proto.CodePortUnreachable.Errorf("cannot carry connection %d: it is no longer waiting", id)
	}
	c, freeSlot := r.connection, r.connection.release
	if c.proxied != nil && c.proxied.tunnel {
		c.write(proxyEstablished)
	}
	g.carried.Add(1)
	c.release = func() {
		freeSlot()
		// When a supervisor dies, a connection can break a moment before its control socket does.
		background.AfterFunc(time.Second, func() { g.carried.Add(-1) })
	}
	return c, nil
}
