package driver

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Copier can run the agent's own code on a container's files, which keeps all that the
// archives of [Files] lose: holes, extended attributes and very long paths among them.
type Copier interface {
	// Copy starts a job on a container in any state, and returns its [treecopy.Output], which the
	// caller must close. Only a restore has an archive. FindChanges counts from when the
	// container got its image's files. An open copy holds up no other call.
	//
	// Nothing of the archive has been applied if the error is CodeUnsupported, where the job
	// cannot reach those files, or CodeStartFailed, where what would run it did not start.
	Copy(ctx context.Context, ref Ref, job treecopy.Job, archive io.Reader) (io.ReadCloser, error)
}

// CopyByAgent gives a job to the agent at the other end of conn. It closes conn.
func CopyByAgent(ctx context.Context, conn net.Conn, token string, job treecopy.Job, archive io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, treecopy.Route.Method, "http://agent/v1"+treecopy.Route.Path, job.Request(archive))
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	var sending sync.WaitGroup
	sending.Go(func() { _ = request.Write(conn) }) // the reply says what became of it
	end := func() {
		stop()
		_ = conn.Close()
		sending.Wait()
	}
	const maxHeader = 16 << 10
	limited := &io.LimitedReader{R: conn, N: maxHeader}
	reply, err := http.ReadResponse(bufio.NewReader(limited), request) //nolint:bodyclose // closing conn does
	switch {
	case err != nil:
		err = proto.CodeAgentUnreachable.Errorf("cannot copy: the agent did not answer: %w", err).WithHint("try again")
	case reply.StatusCode == http.StatusNotFound:
		err = proto.CodeUnsupported.Errorf("its agent is of an earlier release")
	case reply.StatusCode != http.StatusOK:
		err = proto.CodeBusy.Errorf("cannot copy: the agent refused with status %d", reply.StatusCode).WithHint("try again")
	}
	if err != nil {
		end()
		return nil, err
	}
	limited.N = 1<<63 - 1
	return OnClose(treecopy.Output(reply.Body), end), nil
}

// OnClose returns r with a Close that calls end once.
func OnClose(r io.Reader, end func()) io.ReadCloser { return closing{r, sync.OnceFunc(end)} }

type closing struct {
	io.Reader
	end func()
}

func (c closing) Close() error {
	c.end()
	return nil
}
