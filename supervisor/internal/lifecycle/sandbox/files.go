package sandbox

import (
	"cmp"
	"context"
	"io"
	"os"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/inbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/probe"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/transfer"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/workspace"
)

// target returns the container that holds the sandbox's files, or the refusal of verb.
func (h *handle) target(verb string, record *plan.Record, facts plan.Facts) (transfer.Target, error) {
	c, err := record.FilesIn(verb, facts)
	return transfer.Target{Record: record, Container: c, Agent: h.probes.Latest.Get().Agent}, err
}

// Backup returns the workspace as a tar archive.
func (m *Manager) Backup(ctx context.Context, ref string) (*workspace.Backup, error) {
	h, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	v := h.freshView(ctx)
	if v.record.WorkspaceOnHost {
		file, err := os.Open(m.transfers.Spool.Path(h.ID))
		return &workspace.Backup{ReadCloser: file}, err
	}
	target, err := h.target("back up", &v.record.Record, v.facts)
	if err != nil {
		return nil, err
	}
	end := h.probes.Activity.BeginCall()
	archive, err := m.transfers.Backup(ctx, target, func() { end(true) })
	if err != nil {
		end(false)
	}
	return archive, err
}

// Restore unpacks a backup over the workspace. All of it is received and checked first, so a bad one changes nothing.
func (m *Manager) Restore(ctx context.Context, ref string, archive io.Reader, q proto.RestoreQuery) error {
	h, err := m.find(ref)
	if err != nil {
		return err
	}
	defer h.probes.Activity.BeginCall()(true)
	v := h.freshView(ctx)
	if _, err := v.record.FilesIn("restore", v.facts); err != nil {
		return err
	}
	backup, err := m.transfers.Receive(archive)
	if err != nil {
		return err
	}
	defer backup.Close()
	return h.inbox.Do(ctx, inbox.Task{
		Verb: "restore", InterruptedBy: []proto.OperationKind{proto.OpDelete},
		Run: func(ctx context.Context, record *plan.Record, facts plan.Facts) error {
			target, err := h.target("restore", record, facts)
			if err != nil {
				return err
			}
			return m.transfers.Restore(ctx, target, backup, q, &h.watchdog)
		},
	})
}

// Unsaved returns the changed files that a backup or rebuild would leave out.
func (m *Manager) Unsaved(ctx context.Context, ref string, q proto.UnsavedQuery) (proto.Unsaved, error) {
	h, err := m.find(ref)
	if err != nil {
		return proto.Unsaved{}, err
	}
	_, unsaved, err := m.checkKeep(ctx, h, q.Keep)
	return unsaved, err
}

// checkKeep returns those of a rebuild's paths that need a copy, and the changed files that it would still drop.
func (m *Manager) checkKeep(ctx context.Context, h *handle, paths []string) (dirs []string, unsaved proto.Unsaved, err error) {
	v := h.view.Get()
	if dirs, err = workspace.Kept(v.record.Spec, paths); err != nil {
		return nil, unsaved, err
	}
	target, noFiles := h.target("read from", &v.record.Record, v.facts)
	if noFiles != nil {
		return dirs, unsaved, nil
	}
	if dirs, err = m.transfers.CheckKept(ctx, target, dirs); err != nil {
		return nil, unsaved, err
	}
	return dirs, m.transfers.Unsaved(ctx, target, dirs), nil
}

// offline reaches a sandbox's files without its agent, and makes path absolute.
func (m *Manager) offline(ctx context.Context, ref, path string) (workspace.Files, string, error) {
	h, err := m.find(ref)
	if err != nil {
		return nil, "", err
	}
	if path == "" || strings.ContainsRune(path, 0) {
		return nil, "", proto.CodeInvalidRequest.Errorf("cannot use %.200q as a path", path)
	}
	v := h.view.Get()
	target, err := h.target("read from", &v.record.Record, v.facts)
	if err != nil {
		return nil, "", err
	}
	return m.transfers.Files(ctx, target), workspace.Resolve(cmp.Or(target.Container.WorkDir, v.record.Spec.WorkspacePath()), path), nil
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

// Metered makes an upload fail with disk_full once its sandbox is past a soft limit. Read it during a call.
func (m *Manager) Metered(ctx context.Context, id string, upload io.Reader) io.Reader {
	h := m.sandboxes.get(id)
	if h == nil {
		return upload
	}
	return meteredReader{upload, ctx, h}
}

type meteredReader struct {
	io.Reader
	ctx     context.Context
	sandbox *handle
}

// Read waits for a new measurement before it refuses, because files may have just been removed.
func (r meteredReader) Read(p []byte) (int, error) {
	h := r.sandbox
	if !h.probes.Latest.Get().Disk.Over {
		return r.Reader.Read(p)
	}
	ctx, cancel := context.WithTimeout(r.ctx, connectTimeout)
	defer cancel()
	var disk probe.DiskUse
	asked := time.Now()
	h.changes.Until(ctx, func() bool {
		disk = h.probes.Latest.Get().Disk
		return !disk.Over || disk.MeasuredAt.After(asked)
	})
	if !disk.Over {
		return r.Reader.Read(p)
	}
	limit := h.view.Get().record.Spec.Limits.Disk
	full := proto.CodeDiskFull.Errorf("cannot write to %s: its files take %s of a soft limit of %s", h.Name, human.Size(disk.Used), human.Size(limit))
	return 0, hint.With(full, proto.Step{
		Action: proto.ActionUpdate, Sandbox: h.Name, Limits: proto.Limits{Disk: 2 * disk.Used}, Note: "or remove some of its files",
	})
}
