package files

import (
	"context"
	"io"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy"
)

// What a save may use to remember hard links. An agent shares its memory with the sandbox's commands.
const (
	agentLinkMemory  = 16 << 20
	helperLinkMemory = 256 << 20
)

// Copy does a [treecopy.Job] for the supervisor, with the agent's own rights.
func (s *System) Copy(ctx context.Context, request io.Reader, reply io.Writer) error {
	a := &actor{system: s, ctx: ctx}
	return a.act(func() error {
		client := a.reader(request)
		if err := (treecopy.Runner{LinkMemory: agentLinkMemory}).Serve(client, a.writer(reply)); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, client) // a client may not read the reply before it has sent all
		return err
	})
}

// CopyOnce does one [treecopy.Job] from stdin on the files that are mounted at root. It is all that a helper container runs.
func CopyOnce(root string) error {
	signal.Ignore(unix.SIGPIPE) // a restore must be finished or undone, even with nobody to tell
	// An engine may drop output that is unread when a container ends. So the helper stays until the
	// supervisor closes stdin, which also stops a save that nobody reads any more.
	request, feed := io.Pipe()
	hungUp := make(chan struct{})
	background.Go(func() {
		defer close(hungUp)
		_, err := io.CopyBuffer(feed, struct{ io.Reader }{os.Stdin}, make([]byte, bufferSize))
		_ = feed.CloseWithError(err)
	})
	err := treecopy.Runner{Root: root, LinkMemory: helperLinkMemory}.Serve(request, clientIO(func(p []byte) (int, error) {
		select {
		case <-hungUp:
			return 0, io.ErrClosedPipe
		default:
			return os.Stdout.Write(p)
		}
	}))
	_, _ = io.Copy(io.Discard, request)
	return err
}
