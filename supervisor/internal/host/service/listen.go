// Package service connects a supervisor to its host: it opens the listeners, sets up the log and notifies systemd.
package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/local"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/config"
)

// Listen opens every listener of c, or none.
func Listen(ctx context.Context, c *config.Config, log *slog.Logger) (listeners []net.Listener, err error) {
	for _, address := range c.Listen {
		listener, err := listen(ctx, c, address, log)
		if err != nil {
			for _, open := range listeners {
				_ = open.Close()
			}
			return nil, err
		}
		listeners = append(listeners, listener)
	}
	return listeners, nil
}

func listen(ctx context.Context, c *config.Config, address config.Address, log *slog.Logger) (net.Listener, error) {
	if address.Network == "unix" {
		listener, err := listenUnix(ctx, address.Address, c.SocketGroup)
		if err == nil {
			log.Info("listening", "address", address.String())
		}
		return listener, cannotListen(address, err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address.Address)
	if err != nil {
		return nil, cannotListen(address, err)
	}
	if c.Access.TLS != nil {
		log.Info("listening", "address", "https://"+listener.Addr().String())
		return tls.NewListener(listener, c.Access.TLS), nil
	}
	log.Info("listening", "address", "tcp://"+listener.Addr().String())
	return listener, nil
}

func cannotListen(address config.Address, err error) error {
	if _, explained := errors.AsType[*proto.Error](err); err == nil || explained {
		return err
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	failure := proto.CodeUnreachable.Errorf("cannot listen on %s: %w", address, err)
	if errors.Is(err, unix.EADDRINUSE) {
		return failure.WithHint("stop what is there, or pass --listen with another address")
	}
	return failure.WithHint("pass --listen with an address that this user may take")
}

func listenUnix(ctx context.Context, path, group string) (net.Listener, error) {
	if longest := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > longest {
		return nil, fmt.Errorf("a socket's path can have at most %d bytes", longest)
	}
	if err := MakeDir(filepath.Dir(path)); err != nil {
		return nil, err
	}
	removeStale(ctx, path)
	// The socket's file takes this mode as it is made, so it is never open to others.
	private := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) { err = unix.Fchmod(int(fd), 0o600) }), err)
	}}
	listener, err := private.Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	// On most hosts that have no package installed there is no such group, and the socket stays private.
	if err := share(path, group); err != nil && group != config.DefaultGroup && group != "" {
		_ = listener.Close()
		return nil, proto.CodeInvalidRequest.Errorf("cannot let the group %q use %s: %w", group, path, err).
			WithHint("set socket_group to a group that this user is in")
	}
	return listener, nil
}

// removeStale removes a socket that a killed supervisor left, and nothing else.
func removeStale(ctx context.Context, path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, unix.ECONNREFUSED) {
		_ = os.Remove(path) // If this fails, the listen that follows reports it.
	}
}

func share(path, name string) error {
	group, err := user.LookupGroup(name)
	if err != nil {
		return err
	}
	gid, err := strconv.Atoi(group.Gid)
	if err == nil {
		err = os.Lchown(path, -1, gid)
	}
	if err != nil {
		return err
	}
	return os.Chmod(path, 0o660)
}

// MakeDir makes a directory for sockets. The per-user default may be under /tmp, where
// anybody could have made it first, so that one must be this user's alone.
func MakeDir(dir string) error {
	if own := filepath.Dir(local.UserSocket()); strings.HasPrefix(dir+"/", own+"/") {
		var stat unix.Stat_t
		if err := errors.Join(os.MkdirAll(own, 0o700), unix.Lstat(own, &stat)); err != nil {
			return err
		}
		if int(stat.Uid) != os.Geteuid() || stat.Mode&0o022 != 0 {
			return proto.CodePermissionDenied.Errorf("cannot use %s: another user owns it or may write there", own).
				WithHint("remove it, or set XDG_RUNTIME_DIR to a directory of your own")
		}
	}
	return os.MkdirAll(dir, 0o755)
}
