package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/filename"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// searchTimeout bounds the search for changed files, which a rebuild or backup waits for.
	searchTimeout = 30 * time.Second
	maxChanges    = 16 << 10
	maxKept       = 32
)

// survives reports whether a directory outlasts a rebuild with no copy of its own.
func survives(spec proto.Spec, dir string) bool {
	holder, lasting := "", false
	consider := func(mounted string, outlasts bool) {
		if treecopy.Within(dir, mounted) && len(mounted) > len(holder) {
			holder, lasting = mounted, outlasts
		}
	}
	consider(spec.WorkspacePath(), true)
	for _, mount := range spec.Mounts {
		consider(mount.Target, true)
	}
	for _, tmpfs := range spec.Tmpfs {
		consider(tmpfs.Path, false)
	}
	return lasting
}

// Kept checks the directories that a rebuild is asked to keep, and returns those that need a copy.
func Kept(spec proto.Spec, paths []string) (dirs []string, err error) {
	if len(paths) > maxKept {
		return nil, proto.CodeInvalidRequest.Errorf("cannot keep more than %d directories", maxKept).WithHint("keep one that holds several")
	}
	for _, given := range paths {
		dir := path.Clean(given)
		switch {
		case !path.IsAbs(dir) || len(dir) > 4096 || strings.ContainsRune(dir, 0):
			return nil, proto.CodeInvalidRequest.Errorf("cannot keep %.200q: it is not an absolute path", given).WithHint("name a directory, as in --keep /testbed")
		case dir == "/":
			return nil, proto.CodeInvalidRequest.Errorf("cannot keep /: a rebuild replaces the container's files").
				WithHint("name the directories that hold your work, or commit the sandbox and rebuild from that image")
		case slices.ContainsFunc(enginePaths, func(mounted string) bool { return treecopy.Within(dir, mounted) }):
			return nil, proto.CodeInvalidRequest.Errorf("cannot keep %.200s: each container gets its own", dir).WithHint("copy what you need into the workspace")
		case !survives(spec, dir):
			dirs = append(dirs, dir)
		}
	}
	// Sorted, a directory is filled before those inside it, which may be on a tmpfs of their own.
	slices.Sort(dirs)
	return slices.Compact(dirs), nil
}

// CheckDirectory fails only if dir is sure to be missing, or to be no directory.
func (c Container) CheckDirectory(ctx context.Context, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	backup, err := c.save(ctx, dir, proto.CodeUnsupported)
	switch {
	case err == nil:
		return backup.Close()
	case errors.Is(err, proto.CodeFileNotFound):
		return proto.CodeFileNotFound.Errorf("cannot keep %s: the sandbox has no such directory", dir).WithHint("check the path")
	case errors.Is(err, proto.CodeNotDirectory):
		return proto.CodeNotDirectory.Errorf("cannot keep %s: it is not a directory", dir).WithHint("keep the directory that holds it")
	}
	return nil
}

// Unsaved looks for files that changed under workDir, and that neither the workspace nor a kept
// directory holds. If it cannot look, the result says that there may be some.
func (c Container) Unsaved(ctx context.Context, workDir string, keep []string) proto.Unsaved {
	kept := slices.ContainsFunc(keep, func(dir string) bool { return treecopy.Within(workDir, dir) })
	if workDir == "" || workDir == "/" || kept || survives(c.Spec, workDir) {
		return proto.Unsaved{}
	}
	outside := fmt.Sprintf("%s, where commands start, is outside the workspace", workDir)
	changes, err := c.findChanges(ctx, workDir, keep)
	switch {
	case errors.Is(err, proto.CodeFileNotFound), errors.Is(err, proto.CodeSandboxNotRunning), err == nil && changes.Count <= 0:
		return proto.Unsaved{}
	case err != nil:
		return proto.Unsaved{Dir: workDir, Message: fmt.Sprintf("%s, and may hold changed files (%v)", outside, err)}
	}
	unsaved := proto.Unsaved{Dir: workDir, Count: changes.Count}
	for _, example := range changes.Examples[:min(len(changes.Examples), treecopy.MaxExamples)] {
		unsaved.Examples = append(unsaved.Examples, human.Cut(example, 200))
	}
	list, files := human.Escape(filename.Decode(strings.Join(unsaved.Examples, ", "))), "files"
	if unsaved.Count > len(unsaved.Examples) {
		list += ", ..."
	} else if unsaved.Count == 1 {
		files = "file"
	}
	unsaved.Message = fmt.Sprintf("%s, and has %d changed %s (%s)", outside, unsaved.Count, files, list)
	return unsaved
}

func (c Container) findChanges(ctx context.Context, dir string, keep []string) (changes treecopy.Changes, err error) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	output, err := c.start(ctx, treecopy.Job{Action: treecopy.FindChanges, Dir: dir, Exclude: slices.Clone(keep)}, nil)
	if err != nil {
		return changes, err
	}
	defer output.Close()
	err = json.NewDecoder(io.LimitReader(output, maxChanges)).Decode(&changes)
	return changes, err
}
