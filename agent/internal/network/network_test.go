package network

import (
	"fmt"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestAnAddressNeverLeadsToAnotherNameThatIsStillKept(t *testing.T) {
	var n names
	first := n.addressOf("first")
	for i := range 40_000 {
		name := fmt.Sprint("name", i)
		if addr := n.addressOf(name); !nameRange.Contains(addr) || n.hostAt(addr) != name || n.addressOf(name) != addr {
			t.Fatalf("%s got %s, which leads to %s", name, addr, n.hostAt(addr))
		}
		if want := map[int]string{keptNames - 2: "first", keptNames - 1: first.String()}[i]; want != "" && n.hostAt(first) != want {
			t.Errorf("after %d more names, the first address leads to %s", i+1, n.hostAt(first))
		}
	}
	if len(n.byAddr) != keptNames || len(n.byName) != keptNames {
		t.Errorf("it keeps %d addresses and %d names", len(n.byAddr), len(n.byName))
	}
}

func TestProxyRequests(t *testing.T) {
	for header, want := range map[string]proxyRequest{
		"CONNECT a.example:443 HTTP/1.1\r\nHost: a.example": {host: "a.example", port: 443, tunnel: true},
		"CONNECT [2001:db8::1]:22 HTTP/1.0":                 {host: "2001:db8::1", port: 22, tunnel: true},
		"GET http://a.example/a%2Fb?c HTTP/1.1\r\nHost: a.example\r\nProxy-Connection: keep-alive\r\nconnection: keep-alive": {
			host: "a.example", port: 80, header: "GET /a%2Fb?c HTTP/1.1\r\nConnection: close\r\nHost: a.example\r\n\r\n",
		},
		"GET / HTTP/1.1":               {},
		"CONNECT a.example:0 HTTP/1.1": {},
		"SSH-2.0-client":               {},
	} {
		if got, err := parseProxyRequest(header); (err != nil) != (want.port == 0) || err == nil && got != want {
			t.Errorf("%q gave %+v, %v", header, got, err)
		}
	}
}

func TestAResultNamesOnlyWhatFailedWhileItsCommandRan(t *testing.T) {
	g := New(nil)
	g.failures.add(egress.Answer{Verdict: proto.NetworkSupervisorAway, Message: "early"})
	g.failures.latest[0].at = time.Now().Add(-time.Hour)
	start := time.Now()
	for _, message := range []string{"a", "b", "a", "c", "d"} {
		g.failures.add(egress.Answer{Verdict: proto.NetworkDenied, Message: message})
	}
	if message, verdict := g.FailedSince(start); message != "b; a; c; the network log has more" || verdict != proto.NetworkDenied {
		t.Errorf("got %q and %s", message, verdict)
	}
	if _, verdict := g.FailedSince(time.Time{}); verdict != proto.NetworkSupervisorAway {
		t.Errorf("with the supervisor away, the verdict is %s", verdict)
	}
}
