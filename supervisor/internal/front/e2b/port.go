package e2b

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/sandboxes"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/templates"
)

const (
	// gatewayPort is where the agent takes the sandbox's connections. From outside, it would be a proxy to all that the sandbox may reach.
	gatewayPort    = 64953
	maxReplyHeader = 64 << 10
	// goneMessage is the text by which clients know that a sandbox has ended.
	goneMessage = "The sandbox was not found"
)

func maskedHost(mask, port string) string { return strings.ReplaceAll(mask, "${PORT}", port) }

// forward carries a request, or a WebSocket, to a port of a sandbox. Each has a connection of its own.
func (s *Server) forward(w http.ResponseWriter, r *http.Request, id, portText string) {
	refuse := func(status int, err error) {
		reply := errorReply{Code: status, Message: templates.Explain(calls.Interrupted(r.Context(), err)), SandboxID: id}
		if errors.Is(err, proto.CodeSandboxNotFound) {
			reply.Message = goneMessage
		}
		limitBody(w)
		writeJSON(w, status, reply)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 || port == gatewayPort {
		refuse(http.StatusBadRequest, proto.CodeInvalidRequest.Errorf("cannot forward to the port %.20q", portText))
		return
	}
	b, err := s.Sandboxes.Get(id)
	if err == nil && !b.OpensPorts(r.Header.Get(headerToken), r.Header.Get(headerTrafficToken)) {
		refuse(http.StatusForbidden, proto.CodeForbidden.Errorf("cannot reach a port of %s without its token", id).
			WithHint("send its trafficAccessToken in the header %s, or create it with network.allowPublicTraffic", headerTrafficToken))
		return
	}
	var box *calls.Sandbox
	if err == nil {
		box, err = s.reach(r, b)
	}
	if err != nil {
		refuse(http.StatusBadGateway, err)
		return
	}
	// A server may answer before it has read the whole request.
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 needs no such call.
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) { rewrite(p, b.Record, uint16(port)) },
		Transport: &http.Transport{
			// The transport's own context does not end with the request.
			DialContext: func(context.Context, string, string) (net.Conn, error) {
				return box.DialConn(r.Context(), uint16(port))
			},
			// The connection never leaves the sandbox's loopback, so a certificate would prove nothing.
			TLSClientConfig:   &tls.Config{InsecureSkipVerify: true},
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxReplyHeader,
		},
		FlushInterval: -1,
		ErrorHandler:  func(_ http.ResponseWriter, _ *http.Request, err error) { refuse(http.StatusBadGateway, err) },
		ErrorLog:      slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	proxy.ServeHTTP(w, r)
}

// rewrite keeps from the sandbox the keys that were meant for the supervisor.
func rewrite(p *httputil.ProxyRequest, b sandboxes.Record, port uint16) {
	portText := strconv.Itoa(int(port))
	target := url.URL{Scheme: "http", Host: net.JoinHostPort("localhost", portText)}
	if slices.Contains(b.TLSPorts, port) {
		target.Scheme = "https"
	}
	p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = target.Scheme, target.Host, p.In.URL.RawQuery
	p.Out.Host = cmp.Or(maskedHost(b.MaskHost, portText), p.In.Host)
	p.SetXForwarded()
	for _, header := range []string{headerSandbox, headerPort, headerTrafficToken} {
		p.Out.Header.Del(header)
	}
	if b.Opens(p.In.Header.Get(headerToken)) {
		p.Out.Header.Del(headerToken)
	}
}
