package command

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

// A forwarding joins a port on this machine's loopback to one in a sandbox.
type forwarding struct {
	render.ForwardedPort
	listener *net.TCPListener
}

func (v Verbs) PortForward() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "port-forward NAME [LOCAL:]REMOTE...",
		Short: "Reach a port inside a sandbox",
		Long: `Listen on 127.0.0.1, and join each connection to a TCP port on the sandbox's own
loopback, until Ctrl-C. It works with --network none, and goes on across a restart of
the sandbox. If LOCAL is empty or 0, a free port is chosen.`,
		Example: `  bulkhead port-forward box 8000
  bulkhead port-forward box 8080:80 :5432`,
		Args:              cmdline.Takes("NAME", "PORT..."),
		ValidArgsFunction: v.CompleteSandbox,
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var all []*forwarding
		for _, word := range args[1:] {
			f, ok := parseForwarding(word)
			if !ok {
				return cmdline.UsageErrorf(cmd, "%q is not PORT or LOCAL:REMOTE, with ports from 1 to 65535", word)
			}
			all = append(all, f)
		}
		return v.SandboxAction(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			return v.forwardPorts(ctx, box, all)
		})(cmd, args)
	}
	return cmd
}

func parseForwarding(word string) (*forwarding, bool) {
	localText, remoteText, both := strings.Cut(word, ":")
	if !both {
		remoteText = localText
	}
	local, localErr := strconv.ParseUint("0"+localText, 10, 16)
	remote, remoteErr := strconv.ParseUint(remoteText, 10, 16)
	return &forwarding{ForwardedPort: render.ForwardedPort{Local: int(local), Remote: int(remote)}}, localErr == nil && remoteErr == nil && remote != 0
}

func (v Verbs) forwardPorts(ctx context.Context, box *client.Sandbox, all []*forwarding) error {
	if _, err := box.Health(ctx); err != nil {
		return err
	}
	for _, f := range all {
		if err := f.listen(); err != nil {
			return err
		}
		defer f.listener.Close()
	}
	if err := v.Print(all, func() (err error) {
		for _, f := range all {
			err = errors.Join(err, v.Say("forwarding %s to port %d of %s", f.Address, f.Remote, box.Name()))
		}
		return err
	}); err != nil {
		return err
	}
	listeners, ctx := errgroup.WithContext(ctx)
	for _, f := range all {
		listeners.Go(func() error { return v.acceptAll(ctx, box, f) })
	}
	return listeners.Wait()
}

func (f *forwarding) listen() (err error) {
	address := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(f.Local))
	if f.listener, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address)); err != nil {
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			err = errno
		}
		return cmdline.LocalError("cannot listen on %s: %w", address, err).WithHint("choose another local port, or write :%d for any free one", f.Remote)
	}
	f.Address = f.listener.Addr().String()
	f.Local = int(netip.MustParseAddrPort(f.Address).Port())
	return nil
}

// acceptAll returns nil when ctx ends, which is how a user stops it.
func (v Verbs) acceptAll(ctx context.Context, box *client.Sandbox, f *forwarding) error {
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = f.listener.Close() })
	for {
		conn, err := f.listener.AcceptTCP()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return cmdline.LocalError("cannot accept a connection on %s: %w", f.Address, err)
		}
		connections.Go(func() {
			defer conn.Close()
			tunnel, err := box.DialPort(ctx, f.Remote)
			if err == nil {
				splice(ctx, conn, tunnel)
				return
			}
			if _ = conn.SetLinger(0); ctx.Err() == nil {
				v.ShowError(proto.ErrorOf(err))
			}
		})
	}
}

// splice carries each direction until its sender is done. If the tunnel breaks, the
// local side is reset, so that it does not take a cut reply for a whole one.
func splice(ctx context.Context, conn *net.TCPConn, tunnel *client.Tunnel) {
	defer tunnel.Close()
	reset := func() {
		_ = conn.SetLinger(0)
		_ = conn.Close()
	}
	defer context.AfterFunc(ctx, reset)()
	var answer sync.WaitGroup
	defer answer.Wait()
	answer.Go(func() {
		if _, err := io.Copy(conn, tunnel); err != nil {
			reset()
		}
		_ = conn.CloseWrite() // it has gone
	})
	_, err := io.Copy(tunnel, conn)
	switch {
	case err == nil:
		_ = tunnel.CloseWrite() // the reader finds out
	case !errors.Is(err, proto.CodeUnreachable): // else what the server had sent is still to be read
		_ = tunnel.Close()
	}
}
