package harness

import (
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// Addresses of an [Internet]. The first is of a range for documentation, which the rules take for public.
var (
	PublicAddress  = netip.MustParseAddr("203.0.113.7")
	PrivateAddress = netip.MustParseAddr("10.99.0.7")
)

// An Internet stands in for the real one inside a host, from which no packet can leave. Its name server gives
// private.example.com the private address and every other name below example.com the public one.
type Internet struct {
	// Certificate is in PEM, and is valid for the names below example.com.
	Certificate string

	mu      sync.Mutex
	queries []string
}

// StartInternet serves handler on ports 80, 443 and 8080 of every address of the host, and becomes its name server.
func (h *Host) StartInternet(t testing.TB, handler http.Handler) *Internet {
	t.Helper()
	// The file may be a link out of the host's own /etc.
	h.Sh(t, "ip route add local "+PublicAddress.String()+" dev lo; ip route add local "+PrivateAddress.String()+" dev lo; "+
		"rm -f /etc/resolv.conf; echo nameserver 127.0.0.1 > /etc/resolv.conf")
	internet := &Internet{}
	for _, port := range []string{":80", ":443", ":8080"} {
		server := &httptest.Server{Listener: Must(h.Machine.Listen(Context(t), port))(t), Config: &http.Server{Handler: handler}}
		if port == ":443" {
			server.StartTLS()
			internet.Certificate = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
		} else {
			server.Start()
		}
		t.Cleanup(func() { _ = server.Config.Close() })
	}
	conn := Must(h.Machine.ListenPacket(Context(t), "127.0.0.1:53"))(t)
	t.Cleanup(func() { _ = conn.Close() })
	go internet.resolve(conn)
	return internet
}

// Queries lists the names that the name server has been asked about.
func (i *Internet) Queries() []string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.queries)
}

func (i *Internet) resolve(conn net.PacketConn) {
	for buffer := make([]byte, 1500); ; {
		n, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		var message dnsmessage.Message
		if message.Unpack(buffer[:n]) != nil || len(message.Questions) != 1 {
			continue
		}
		question := message.Questions[0]
		name := strings.TrimSuffix(question.Name.String(), ".")
		i.mu.Lock()
		i.queries = append(i.queries, name)
		i.mu.Unlock()
		addr := PublicAddress
		if name == "private.example.com" {
			addr = PrivateAddress
		}
		message.Response, message.RecursionAvailable, message.Additionals = true, true, nil
		if !strings.HasSuffix(name, ".example.com") {
			message.RCode = dnsmessage.RCodeNameError
		} else if question.Type == dnsmessage.TypeA {
			message.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}, Body: &dnsmessage.AResource{A: addr.As4()},
			}}
		}
		if reply, err := message.Pack(); err == nil {
			_, _ = conn.WriteTo(reply, from)
		}
	}
}
