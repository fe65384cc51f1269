package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/api"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/internal/link"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// listen opens every listener, and returns the function that starts to serve on them.
func (a *agent) listen() (serve func(), err error) {
	var listeners []net.Listener
	for _, address := range a.config.Listen {
		l, err := a.open(address)
		if err != nil {
			for _, l := range listeners {
				_ = l.Close()
			}
			return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
		}
		listeners = append(listeners, l)
	}
	if len(listeners) == 0 && a.config.Link == "" {
		// Nobody asked for it, so a read-only root is no reason not to be an init.
		if l, err := a.open(DefaultListen); err != nil {
			a.warn("serving no API, since it cannot listen on %s: %v; give --listen", DefaultListen, err)
		} else {
			listeners = append(listeners, l)
		}
	}
	if isInit() {
		a.answerProbes()
	}
	return func() {
		for _, l := range listeners {
			a.journal.Printf(proto.LevelInfo, "listening on %s://%s", l.Addr().Network(), l.Addr())
			background.Loop(func() { a.serve(l, api.TokenRequired) })
		}
		if a.config.Link != "" {
			l := link.Listen(a.config.Link, func(problem string) { a.warn("%s", problem) })
			background.Loop(func() { a.serve(l, api.Trusted) })
		}
	}, nil
}

func (a *agent) serve(l net.Listener, access api.Access) {
	if err := a.server.Serve(l, access); err != nil {
		a.warn("no longer serving on %s: %v", l.Addr(), err)
	}
}

func (a *agent) open(address string) (net.Listener, error) {
	if path, found := strings.CutPrefix(address, "unix://"); found && path != "" {
		return listenUnix(path)
	}
	hostPort, found := strings.CutPrefix(address, "tcp://")
	switch {
	case !found:
		return nil, errors.New("write an address as unix:///PATH or tcp://HOST:PORT")
	case a.config.Token == "" && !a.config.OpenTCP:
		return nil, fmt.Errorf("whoever reaches a TCP port could run any command, so it needs a token: set %s or give --token-file", tokenVariable)
	case a.config.Token == "":
		a.warn("%s has no token: whoever reaches it can run any command", address)
	}
	return net.Listen("tcp", hostPort) //nolint:noctx // at boot
}

// listenUnix replaces a socket that an earlier boot left, and nothing else.
//
//nolint:noctx // at boot, and local
func listenUnix(path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if c, err := net.Dial("unix", path); err == nil {
			_ = c.Close()
			return nil, errors.New("another program is listening there")
		}
		_ = os.Remove(path) // listening says so if it is still there
	}
	return net.Listen("unix", path)
}
