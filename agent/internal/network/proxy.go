package network

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A connection that was not redirected is from a program that uses the agent as its HTTP proxy.

const (
	maxProxyHeader     = 32 << 10
	proxyHeaderTimeout = 10 * time.Second
	proxyEstablished   = "HTTP/1.1 200 Connection established\r\n\r\n"
	endOfHeader        = "\r\n\r\n"
)

// A proxyRequest is the first on such a connection.
type proxyRequest struct {
	host string
	port uint16
	// tunnel is true for CONNECT. For any other method, header is what the server is sent.
	tunnel bool
	header string
}

func (g *Gateway) askAsProxy(c *Connection) {
	header, rest, err := readHeader(c.TCP)
	var r proxyRequest
	if err == nil {
		r, err = parseProxyRequest(header)
	}
	if err != nil {
		c.write("HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n" + err.Error() + "\n")
		c.Close()
		return
	}
	c.proxied, c.Unsent = &r, append([]byte(r.header), rest...)
	g.ask(c, r.host, r.port)
}

func readHeader(conn *net.TCPConn) (header string, rest []byte, err error) {
	_ = conn.SetReadDeadline(time.Now().Add(proxyHeaderTimeout))
	defer conn.SetReadDeadline(time.Time{}) //nolint:errcheck // if it is closed, the next read says so
	raw, _ := conn.SyscallConn()            // fails only for a nil connection
	var data []byte
	for len(data) < maxProxyHeader {
		data = slices.Grow(data, 1<<10)
		n, err := threads.Read(raw, data[len(data):cap(data)])
		if err != nil {
			return "", nil, err
		}
		data = data[:len(data)+n]
		if header, rest, whole := bytes.Cut(data, []byte(endOfHeader)); whole {
			return string(header), rest, nil
		}
	}
	return "", nil, errors.New("the request's header is too long")
}

func parseProxyRequest(header string) (r proxyRequest, err error) {
	lines := strings.Split(header, "\r\n")
	words := strings.Fields(lines[0])
	if len(words) != 3 {
		return r, errors.New("this is an HTTP proxy")
	}
	method, target, version := words[0], words[1], words[2]
	if r.tunnel = method == "CONNECT"; r.tunnel {
		target = "http://" + target
	}
	address, err := url.Parse(target)
	if err != nil || address.Scheme != "http" {
		return r, errors.New("give a proxy a whole http address, or use CONNECT")
	}
	port, err := strconv.ParseUint(cmp.Or(address.Port(), "80"), 10, 16)
	if err != nil || port == 0 || len(address.Host) > maxQuery {
		return r, errors.New("the address has no valid host and port")
	}
	r.host, r.port = address.Hostname(), uint16(port)
	if !r.tunnel {
		// The connection is tied to this server, and the program's next request on it could be for another.
		kept := slices.DeleteFunc(lines[1:], func(line string) bool {
			line = strings.ToLower(line)
			return strings.HasPrefix(line, "proxy-") || strings.HasPrefix(line, "connection:")
		})
		r.header = strings.Join(slices.Concat([]string{method + " " + address.RequestURI() + " " + version, "Connection: close"}, kept), "\r\n") + endOfHeader
	}
	return r, nil
}

func proxyRefusal(answer egress.Answer) string {
	status := "502 Bad Gateway"
	if answer.Verdict == proto.NetworkDenied {
		status = "403 Forbidden"
	}
	return fmt.Sprintf("HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n", status, len(answer.Message)+1, answer.Message)
}
