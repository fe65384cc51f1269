package sandbox

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/workspace"
)

// offline reaches a sandbox's files without its agent, and makes path absolute.
func (m *Manager) offline(ctx context.Context, ref, path string) (workspace.Files, string, error) {
	b, err := m.find(ref)
	if err != nil {
		return nil, "", err
	}
	if path == "" || strings.ContainsRune(path, 0) {
		return nil, "", proto.CodeInvalidRequest.Errorf("cannot use %.200q as a path", path)
	}
	c, _, err := b.container("read from")
	if err != nil {
		return nil, "", err
	}
	return b.lend(ctx, holder{engine: m.engine, container: c}), workspace.Resolve(cmp.Or(c.WorkDir, proto.Workspace), path), nil
}

// Download is download_archive for a sandbox that Connect refused as paused or not running.
func (m *Manager) Download(ctx context.Context, ref string, q proto.FileQuery) (io.ReadCloser, error) {
	files, path, err := m.offline(ctx, ref, q.Path)
	if err != nil {
		return nil, err
	}
	return files.Archive(path, q.FollowLink)
}

// ReadFile is read_file for such a sandbox.
func (m *Manager) ReadFile(ctx context.Context, ref string, q proto.FileQuery) (io.ReadCloser, error) {
	files, path, err := m.offline(ctx, ref, q.Path)
	if err != nil {
		return nil, err
	}
	return files.Read(path)
}

// StatFile is stat_file for such a sandbox.
func (m *Manager) StatFile(ctx context.Context, ref string, q proto.FileQuery) (proto.FileInfo, error) {
	files, path, err := m.offline(ctx, ref, q.Path)
	if err != nil {
		return proto.FileInfo{}, err
	}
	return files.Stat(path, q.FollowLink)
}

// ListFiles is list_files for such a sandbox.
func (m *Manager) ListFiles(ctx context.Context, ref string, q proto.FileQuery) ([]proto.FileInfo, error) {
	files, path, err := m.offline(ctx, ref, q.Path)
	if err != nil {
		return nil, err
	}
	return files.List(path)
}
