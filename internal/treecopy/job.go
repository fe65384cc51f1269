// Package treecopy saves a directory as a tar archive and restores one, with all that a command
// can make there: any kind of file and link, holes, extended attributes, owners, times, any
// bytes in a name, and paths longer than the kernel takes at once.
//
// The work is done beside the files, by the agent's binary. The supervisor sends it a [Job] and
// reads the reply, over an agent's connection or a helper container's standard streams.
package treecopy

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An Action is what a job does.
type Action string

// Actions.
const (
	// Save replies with an archive of the directory, whose first entry is "./".
	Save Action = "save"
	// Restore unpacks the archive that follows the job. It makes the directory if need be.
	Restore Action = "restore"
	// FindChanges replies with [Changes] as JSON.
	FindChanges Action = "find_changes"
)

// A Job is one piece of work on one directory of a sandbox.
type Job struct {
	Action Action `json:"action"`
	// Dir is an absolute path in the sandbox.
	Dir string `json:"dir"`
	// Exclude has absolute paths, such as mounts, that are neither read nor changed.
	Exclude []string `json:"exclude,omitempty"`
	// Exact makes a restore remove what the archive lacks.
	Exact bool `json:"exact,omitempty"`
	// KeepOwners makes a restore use the archive's owners as they are. Without it, files of
	// the owner of the archive's first entry go to the owner of Dir.
	KeepOwners bool `json:"keep_owners,omitempty"`
	// Since is the time after which FindChanges counts a change. Zero stands for the start of the process that does the job.
	Since time.Time `json:"since,omitzero"`
}

var started = time.Now()

// A Runner does jobs.
type Runner struct {
	// Root is where the sandbox's files are mounted. It is empty in the sandbox itself.
	Root string
	// LinkMemory bounds the bytes that a save may use to remember files with several names.
	LinkMemory int
}

// Run does a job. A restore reads its archive from in, and the other actions write to out.
func (r Runner) Run(job Job, in io.Reader, out io.Writer) error {
	top, err := openTop(r.Root, job.Dir, job.Action == Restore)
	if err != nil {
		return explain(job.Action, err)
	}
	defer top.close()
	excluded := excludedBelow(job.Dir, job.Exclude)
	switch job.Action {
	case Save:
		if err = refuseHalfRestored(top); err == nil {
			err = save(out, top, excluded, r.LinkMemory)
		}
	case Restore:
		err = restore(in, top, job, excluded)
	case FindChanges:
		var changes Changes
		if err = changes.find(top, excluded, cmp.Or(job.Since, started)); err == nil {
			err = json.NewEncoder(out).Encode(changes)
		}
	default:
		err = proto.CodeUnsupported.Errorf("cannot do a job of the kind %.40q", job.Action)
	}
	return explain(job.Action, err)
}

// Within reports whether the clean path name is dir, or lies below it.
func Within(name, dir string) bool {
	return dir == "/" || strings.HasPrefix(name, dir) && (len(name) == len(dir) || name[len(dir)] == '/')
}

// exclusions are paths relative to the top of a job.
type exclusions []string

func excludedBelow(dir string, paths []string) (excluded exclusions) {
	for _, p := range paths {
		if rest, below := strings.CutPrefix(path.Clean(p), strings.TrimSuffix(dir, "/")+"/"); below {
			excluded = append(excluded, rest)
		}
	}
	return excluded
}

// cover reports whether name is excluded, or lies below something that is.
func (e exclusions) cover(name string) bool {
	return slices.ContainsFunc(e, func(excluded string) bool { return Within(name, excluded) })
}

// lieIn reports whether name is excluded, or holds something that is.
func (e exclusions) lieIn(name string) bool {
	return slices.ContainsFunc(e, func(excluded string) bool { return name == "." || Within(excluded, name) })
}

// A fileError is a system call's failure on a file.
type fileError struct {
	// path is absolute in the sandbox.
	path string
	// detail names what could not be set, if that is not the file itself.
	detail string
	err    error
}

func (e *fileError) Error() string { return quote(e.path) + e.detail + ": " + e.err.Error() }
func (e *fileError) Unwrap() error { return e.err }

// explain gives a failure its code and a next step. An error that has a code keeps it.
func explain(action Action, err error) error {
	if _, named := errors.AsType[*proto.Error](err); named || err == nil {
		return err
	}
	code, hint := proto.CodeBackupFailed, ""
	switch errno, _ := errors.AsType[unix.Errno](err); errno {
	case unix.ENOSPC, unix.EDQUOT:
		code, hint = proto.CodeDiskFull, "remove files: a restore needs room for the whole archive beside what is there"
	case unix.EACCES, unix.EPERM:
		code, hint = proto.CodePermissionDenied, "change that file's owner or mode, or remove it"
	case unix.EROFS:
		code, hint = proto.CodeReadOnly, "use a sandbox in which that directory can be written"
	case unix.ENOENT:
		code, hint = proto.CodeFileNotFound, "check the path"
	case unix.ENOTDIR:
		code, hint = proto.CodeNotDirectory, "name a directory"
	case unix.ENOTSUP:
		hint = "use a sandbox whose workspace is on a file system that has this feature"
	default:
	}
	verb := cmp.Or(map[Action]string{Save: "save", Restore: "restore"}[action], "read")
	return code.Errorf("cannot %s %w", verb, err).WithHint("%s", hint)
}
