package calls

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
)

func fileRequest(route proto.Route, q proto.FileQuery) request {
	return request{route: route, query: q, about: cmp.Or(q.Path, ".")}
}

// engineCanServe reports whether a read failed only because the sandbox is stopped or paused, and asks for nothing that takes an agent.
func engineCanServe(q proto.FileQuery, err error) bool {
	needsAgent := q.Details || q.Depth > 1 || q.FromHome && !path.IsAbs(q.Path)
	return !needsAgent && notReached(err) && (errors.Is(err, proto.CodeSandboxNotRunning) || errors.Is(err, proto.CodeSandboxPaused))
}

// ReadFile returns a file's content, which the caller must close.
func (b *Sandbox) ReadFile(ctx context.Context, q proto.FileQuery) (io.ReadCloser, error) {
	return b.read(ctx, proto.RouteReadFile, q, b.sandboxes.ReadFile)
}

// Download returns a tar archive of a path, which the caller must close.
func (b *Sandbox) Download(ctx context.Context, q proto.FileQuery) (io.ReadCloser, error) {
	return b.read(ctx, proto.RouteDownload, q, b.sandboxes.Download)
}

func (b *Sandbox) read(ctx context.Context, route proto.Route, q proto.FileQuery, fromEngine func(context.Context, string, proto.FileQuery) (io.ReadCloser, error)) (io.ReadCloser, error) {
	return stream(ctx, b, fileRequest(route, q), func(c *call) (io.ReadCloser, error) {
		if mayBeEnvironment(q.Path) {
			if err := b.caller.needFullAccess("read a process's environment"); err != nil {
				return nil, err
			}
		}
		content, err := c.open(ctx, c.forAgent(0, 0))
		if engineCanServe(q, err) {
			return fromEngine(ctx, b.id.ID, q)
		}
		return content, err
	})
}

// mayBeEnvironment goes by the last name alone, since links and dots give /proc/PID/environ endless spellings.
func mayBeEnvironment(name string) bool { return path.Base(path.Clean(name)) == "environ" }

// StatFile describes a file.
func (b *Sandbox) StatFile(ctx context.Context, q proto.FileQuery) (*proto.FileInfo, error) {
	return do(ctx, b, fileRequest(proto.RouteStatFile, q), func(c *call) (*proto.FileInfo, error) {
		info, err := ask(ctx, c, c.forAgent(0, agentconn.ObjectLimit), agentconn.CheckFile)
		if engineCanServe(q, err) {
			info = new(proto.FileInfo)
			*info, err = b.sandboxes.StatFile(ctx, b.id.ID, q)
		}
		return info, err
	})
}

// ListFiles describes the entries of a directory.
func (b *Sandbox) ListFiles(ctx context.Context, q proto.FileQuery) ([]proto.FileInfo, error) {
	return do(ctx, b, fileRequest(proto.RouteListFiles, q), func(c *call) ([]proto.FileInfo, error) {
		files, err := askList(ctx, c, agentconn.CheckListedFile)
		if engineCanServe(q, err) {
			files, err = b.sandboxes.ListFiles(ctx, b.id.ID, q)
		}
		if files == nil {
			files = []proto.FileInfo{}
		}
		return files, err
	})
}

// WriteFile makes or replaces a file. If the sandbox ends meanwhile, it returns without waiting for a read of content.
func (b *Sandbox) WriteFile(ctx context.Context, q proto.FileQuery, content io.Reader) (*proto.FileInfo, error) {
	return do(ctx, b, fileRequest(proto.RouteWriteFile, q), func(c *call) (info *proto.FileInfo, err error) {
		err = c.withUpload(ctx, content, func(content io.Reader) (err error) {
			req := c.forAgent(slowWorkTimeout, agentconn.ObjectLimit)
			req.Upload = content
			info, err = ask(ctx, c, req, agentconn.CheckFile)
			return err
		})
		return info, err
	})
}

// Upload unpacks a tar archive into a directory. If the sandbox ends meanwhile, it returns without waiting for a read of archive.
func (b *Sandbox) Upload(ctx context.Context, q proto.FileQuery, archive io.Reader) error {
	return doWithoutReply(ctx, b, fileRequest(proto.RouteUpload, q), func(c *call) error {
		return c.withUpload(ctx, archive, func(archive io.Reader) error {
			req := c.forAgent(slowWorkTimeout, agentconn.ObjectLimit)
			req.Upload = archive
			return c.tell(ctx, req)
		})
	})
}

// MakeDirectory makes a directory and its parents.
func (b *Sandbox) MakeDirectory(ctx context.Context, q proto.FileQuery) (*proto.FileInfo, error) {
	return b.changeFile(ctx, fileRequest(proto.RouteMakeDirectory, q))
}

// MoveFile gives a file or a directory the path q.To.
func (b *Sandbox) MoveFile(ctx context.Context, q proto.FileQuery) (*proto.FileInfo, error) {
	return b.changeFile(ctx, request{route: proto.RouteMoveFile, query: q, about: q.Path + " to " + q.To})
}

// SetAttributes changes a file's extended attributes.
func (b *Sandbox) SetAttributes(ctx context.Context, q proto.FileQuery, req proto.AttributesRequest) (*proto.FileInfo, error) {
	return b.changeFile(ctx, request{route: proto.RouteSetAttributes, query: q, body: req, about: "of " + q.Path})
}

func (b *Sandbox) changeFile(ctx context.Context, r request) (*proto.FileInfo, error) {
	return do(ctx, b, r, func(c *call) (*proto.FileInfo, error) {
		return ask(ctx, c, c.forAgent(slowWorkTimeout, agentconn.ObjectLimit), agentconn.CheckFile)
	})
}

// RemoveFile removes a file or a directory.
func (b *Sandbox) RemoveFile(ctx context.Context, q proto.FileQuery) error {
	return doWithoutReply(ctx, b, fileRequest(proto.RouteRemoveFile, q), func(c *call) error {
		return c.tell(ctx, c.forAgent(slowWorkTimeout, agentconn.ObjectLimit))
	})
}

// withUpload passes the caller's data to send, within the sandbox's disk limit, and gives history a
// copy. The copy is dropped if the call fails, since it may be only a part.
func (c *call) withUpload(ctx context.Context, data io.Reader, send func(io.Reader) error) error {
	spool := c.history.Spool(true)
	c.entry.Sent(spool)
	err := send(io.TeeReader(callerData{c.sandboxes.Metered(ctx, c.id.ID, data)}, spool))
	if err != nil {
		spool.Drop()
	}
	return err
}

// callerData tells an upload that broke off from a connection to the agent that did.
type callerData struct{ io.Reader }

func (d callerData) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, proto.CodeDiskFull) {
		err = proto.CodeInvalidRequest.Errorf("cannot read the request's body: %w", err)
	}
	return n, err
}
