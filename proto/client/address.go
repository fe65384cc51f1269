package client

import (
	"errors"
	"io/fs"
	"net"
	"net/url"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An endpoint is a parsed address.
type endpoint struct {
	network, address string
	secure           bool
}

func parseAddress(address string) (endpoint, error) {
	address = strings.TrimSpace(address)
	if path, ok := strings.CutPrefix(address, "unix://"); ok && path != "" {
		return endpoint{network: "unix", address: path}, nil
	}
	if strings.HasPrefix(address, "/") {
		return endpoint{network: "unix", address: address}, nil
	}
	full := address
	if !strings.Contains(full, "://") {
		full = "tcp://" + full
	}
	u, err := url.Parse(full)
	if err == nil && u.Hostname() != "" && strings.Trim(u.Path, "/") == "" {
		port := u.Port()
		if port == "" {
			port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
		}
		if port != "" && (u.Scheme == "tcp" || u.Scheme == "http" || u.Scheme == "https") {
			return endpoint{network: "tcp", address: net.JoinHostPort(u.Hostname(), port), secure: u.Scheme == "https"}, nil
		}
	}
	return endpoint{}, proto.CodeInvalidRequest.Errorf("cannot use %q as an address", address).
		WithHint("write it as unix:///PATH, tcp://HOST:PORT or https://HOST:PORT")
}

func (e endpoint) String() string {
	if e.secure {
		return "https://" + e.address
	}
	return e.network + "://" + e.address
}

// url returns the start of a URL, for the plain scheme http or ws.
func (e endpoint) url(scheme string) string {
	if e.secure {
		scheme += "s"
	}
	if e.network == "unix" {
		return scheme + "://bulkhead"
	}
	return scheme + "://" + e.address
}

// unreachable explains a failure to connect.
func (e endpoint) unreachable(server server, cause error) *proto.Error {
	err := proto.CodeUnreachable.Errorf("cannot reach the %s at %s: %w", server, e, cause)
	switch {
	case server == agentServer:
		return err.WithHint("check that the agent is running and listens there")
	case errors.Is(cause, fs.ErrPermission):
		return err.WithHint("join the bulkhead group with `sudo usermod -aG bulkhead $USER` and log in again")
	case e.network == "unix":
		return err.WithHint("start it with `sudo systemctl start bulkhead` or run `bulkhead-supervisor`, or set BULKHEAD_HOST")
	}
	return err.WithHint("check BULKHEAD_HOST, and that the supervisor listens there")
}
