package client

import (
	"context"
	"io"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// ReadFile returns a file's content, which the caller must close.
func (a *Agent) ReadFile(ctx context.Context, q proto.FileQuery) (io.ReadCloser, error) {
	return a.base.open(ctx, request{route: proto.RouteReadFile, query: q})
}

// WriteFile writes a file as a redirection by its user would, and makes its parents. A transfer that is cut leaves the old file.
func (a *Agent) WriteFile(ctx context.Context, q proto.FileQuery, content io.Reader) (*proto.FileInfo, error) {
	return one[proto.FileInfo](ctx, a.base, request{route: proto.RouteWriteFile, query: q, body: content, media: proto.MediaBytes})
}

// StatFile describes a file.
func (a *Agent) StatFile(ctx context.Context, q proto.FileQuery) (*proto.FileInfo, error) {
	return one[proto.FileInfo](ctx, a.base, request{route: proto.RouteStatFile, query: q})
}

// ListFiles describes the entries of a directory.
func (a *Agent) ListFiles(ctx context.Context, q proto.FileQuery) ([]proto.FileInfo, error) {
	return list[proto.FileInfo](ctx, a.base, request{route: proto.RouteListFiles, query: q})
}

// MakeDirectory makes a directory and its parents. If it is there already, the error is [proto.CodeFileExists].
func (a *Agent) MakeDirectory(ctx context.Context, q proto.FileQuery) (*proto.FileInfo, error) {
	return one[proto.FileInfo](ctx, a.base, request{route: proto.RouteMakeDirectory, query: q})
}

// MoveFile gives a file or directory the path q.To, in place of any file there, and makes that path's parents.
func (a *Agent) MoveFile(ctx context.Context, q proto.FileQuery) (*proto.FileInfo, error) {
	return one[proto.FileInfo](ctx, a.base, request{route: proto.RouteMoveFile, query: q})
}

// SetAttributes changes a file's extended attributes, and describes it with its details.
func (a *Agent) SetAttributes(ctx context.Context, q proto.FileQuery, req proto.AttributesRequest) (*proto.FileInfo, error) {
	return one[proto.FileInfo](ctx, a.base, request{route: proto.RouteSetAttributes, query: q, json: req})
}

// RemoveFile removes a file or a directory. It works when nothing can be spawned.
func (a *Agent) RemoveFile(ctx context.Context, q proto.FileQuery) error {
	return a.base.send(ctx, request{route: proto.RouteRemoveFile, query: q})
}

// Download returns a tar archive whose top entry is the base name of q.Path. The
// caller must close it, and must not trust the names in it.
func (a *Agent) Download(ctx context.Context, q proto.FileQuery) (io.ReadCloser, error) {
	return a.base.open(ctx, request{route: proto.RouteDownload, query: q})
}

// Upload unpacks a tar archive into the directory q.Path, making it if needed.
func (a *Agent) Upload(ctx context.Context, q proto.FileQuery, archive io.Reader) error {
	return a.base.send(ctx, request{route: proto.RouteUpload, query: q, body: archive, media: proto.MediaTar})
}
