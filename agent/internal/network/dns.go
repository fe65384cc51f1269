package network

import (
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	maxQuery = 1500
	// answerTTL is short, since the rules can change at any time.
	answerTTL = 1
	// errorPause keeps a shortage of memory or descriptors from becoming a busy loop.
	errorPause = 50 * time.Millisecond
)

// A query is one question, and where its answer goes.
type query struct {
	header   dnsmessage.Header
	question dnsmessage.Question
	from     netip.AddrPort
}

// answerQueries reads no more while the most lookups are under way. The kernel then drops what does not fit, and resolvers ask again.
func (g *Gateway) answerQueries(conn *net.UDPConn) {
	buffer, slots := make([]byte, maxQuery), make(chan struct{}, egress.MaxLookups)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(buffer)
		if err != nil {
			time.Sleep(errorPause)
			continue
		}
		q := query{from: from}
		var parser dnsmessage.Parser
		if q.header, err = parser.Start(buffer[:n]); err != nil || q.header.Response {
			continue
		}
		if q.question, err = parser.Question(); err != nil {
			continue
		}
		// Every allowed name has one IPv4 address here, and no other record.
		if q.question.Type != dnsmessage.TypeA {
			q.reply(conn, dnsmessage.RCodeSuccess, netip.Addr{})
			continue
		}
		name := strings.ToLower(strings.TrimSuffix(q.question.Name.String(), "."))
		slots <- struct{}{}
		g.requests.send(&request{Request: egress.Request{Host: name}, end: func(answer egress.Answer) {
			<-slots
			g.failures.add(answer)
			switch answer.Verdict {
			case proto.NetworkAllowed:
				q.reply(conn, dnsmessage.RCodeSuccess, g.names.addressOf(name))
			case proto.NetworkDenied, proto.NetworkUnknownHost:
				q.reply(conn, dnsmessage.RCodeNameError, netip.Addr{})
			default:
				q.reply(conn, dnsmessage.RCodeServerFailure, netip.Addr{})
			}
		}})
	}
}

func (q *query) reply(conn *net.UDPConn, code dnsmessage.RCode, addr netip.Addr) {
	builder := dnsmessage.NewBuilder(nil, dnsmessage.Header{
		ID: q.header.ID, Response: true, RecursionDesired: q.header.RecursionDesired, RecursionAvailable: true, RCode: code,
	})
	// These fail only if they are called out of order, or for a name that would not have parsed.
	_, _, _ = builder.StartQuestions(), builder.Question(q.question), builder.StartAnswers()
	if addr.IsValid() {
		_ = builder.AResource(dnsmessage.ResourceHeader{Name: q.question.Name, Class: dnsmessage.ClassINET, TTL: answerTTL}, dnsmessage.AResource{A: addr.As4()})
	}
	message, _ := builder.Finish()
	_, _ = conn.WriteToUDPAddrPort(message, q.from) // a resolver that gets nothing asks again
}
