package treecopy

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A restore first unpacks the whole archive into a staging directory at the top of the target, and
// checks it against what is there. Up to then a failure changes nothing. It then moves the files
// into place, which takes only renames. The name of the staged tree records the phase, so that
// after a crash [Recover] can drop a restore that was still unpacking, and finish any other.

const (
	stagingPrefix = ".bulkhead-restore-"
	// stagingRandom is how many random letters follow the prefix.
	stagingRandom = 20
	// exclusionsFile tells whoever finishes an exact restore what it must not remove.
	exclusionsFile = "excluded"
)

// A phase is the name of the tree in a staging directory.
type phase string

const (
	unpacking phase = "unpacking"
	// pruning removes what an exact restore's archive lacks.
	pruning phase = "pruning"
	merging phase = "merging"
)

// isStaging asks for our own user, so that no other can make the agent move files for it.
func isStaging(d *dir, name string, stat *unix.Stat_t) bool {
	return d.parent == nil && isStagingName(name) && isDir(stat) && isOurs(stat) && stat.Mode&0o077 == 0
}

func isStagingName(name string) bool {
	return len(name) == len(stagingPrefix)+stagingRandom && strings.HasPrefix(name, stagingPrefix)
}

// A staging is a staging directory. Whoever works on it holds its lock.
type staging struct {
	*dir
	top *dir
}

func restore(archive io.Reader, top *dir, job Job, excluded exclusions) error {
	if err := recoverIn(top); err != nil {
		return err
	}
	before, err := top.ownMetadata()
	if err != nil {
		return err
	}
	name := stagingPrefix + rand.Text()[:stagingRandom]
	if err := unix.Mkdirat(top.fd, name, unix.S_IRWXU); err != nil {
		return top.blame(".", err)
	}
	return top.in(name, func(d *dir) error {
		s := staging{d, top}
		_ = unix.Flock(s.fd, unix.LOCK_EX) // some network file systems have no locks
		next, err := s.prepare(archive, job, excluded, before)
		if err != nil {
			_, _ = s.discard(), top.setTime(".", before.modified) // the next restore or start tries again
			return err
		}
		return s.finish(next)
	})
}

// prepare unpacks and checks. When it succeeds, the restore is on disk and will be finished.
func (s staging) prepare(archive io.Reader, job Job, excluded exclusions, topBefore metadata) (phase, error) {
	if err := cmp.Or(s.makePrivate(), unix.Mkdirat(s.fd, string(unpacking), unix.S_IRWXU)); err != nil {
		return "", s.top.blame(".", err)
	}
	err := s.withTree(unpacking, func(tree *dir) error {
		if err := unpack(archive, tree, s.top, topBefore, job, excluded); err != nil {
			return err
		}
		return checkMerge(tree, s.top, job.Exact, excluded)
	})
	if err != nil {
		return "", err
	}
	next := merging
	if job.Exact {
		next = pruning
		err = os.WriteFile(s.procPath(exclusionsFile), []byte(strings.Join(excluded, "\x00")), 0o600)
	}
	if err := cmp.Or(errors.Unwrap(err), unix.Syncfs(s.fd)); err != nil {
		return "", s.top.blame(".", err)
	}
	return next, s.advance(unpacking, next)
}

// withTree opens the staged tree under the target's name, so that errors name the target's files.
func (s staging) withTree(p phase, visit func(tree *dir) error) error {
	return s.in(string(p), func(tree *dir) error { return visit(&dir{fd: tree.fd, name: s.top.name}) })
}

func (s staging) advance(from, to phase) error {
	if err := unix.Renameat(s.fd, string(from), s.fd, string(to)); err != nil {
		return s.top.blame(".", err)
	}
	return s.top.blame(".", unix.Fsync(s.fd))
}

// finish moves the staged tree into place. It can be repeated after a crash at any point.
func (s staging) finish(from phase) (err error) {
	if from == pruning {
		err = s.prune()
	}
	if err == nil {
		err = s.withTree(merging, func(tree *dir) error { return merge(tree, s.top) })
	}
	if err = cmp.Or(err, s.discard(), unix.Syncfs(s.top.fd)); err != nil {
		return proto.CodeBackupFailed.Errorf("the restore is incomplete, since it could not put %w", s.top.blame(".", err)).
			WithHint("stop what is changing or filling the directory, and restore again")
	}
	return nil
}

func (s staging) prune() error {
	list, err := os.ReadFile(s.procPath(exclusionsFile))
	if err != nil {
		return s.top.blame(".", errors.Unwrap(err))
	}
	excluded := strings.FieldsFunc(string(list), func(r rune) bool { return r == 0 })
	if err := s.withTree(pruning, func(tree *dir) error { return prune(tree, s.top, excluded) }); err != nil {
		return err
	}
	return s.advance(pruning, merging)
}

// discard removes the staging directory, and leaves the time of the top as it is.
func (s staging) discard() error {
	m, err := s.top.ownMetadata()
	if err != nil {
		return err
	}
	stat, err := s.top.stat(s.name)
	if stat != nil {
		err = s.top.remove(s.name, stat, nil)
	}
	_ = s.top.setTime(".", m.modified) // only its owner may
	return err
}

// committed returns the phase of a restore that has begun to change the target, or "".
func (s staging) committed() phase {
	for _, p := range []phase{pruning, merging} {
		if stat, _ := s.stat(string(p)); isDir(stat) {
			return p
		}
	}
	return ""
}

func eachStaging(top *dir, visit func(staging) error) error {
	names, err := top.names()
	for _, name := range names {
		if !isStagingName(name) {
			continue
		}
		if stat, _ := top.stat(name); stat != nil && isStaging(top, name, stat) {
			err = cmp.Or(err, top.in(name, func(d *dir) error { return visit(staging{d, top}) }))
		}
	}
	return err
}

// Recover finishes or drops each restore into a directory that a crash cut short.
func Recover(dirPath string) error {
	top, err := openTop("", dirPath, false)
	if err != nil {
		return nil //nolint:nilerr // what cannot be opened was not restored into
	}
	defer top.close()
	return recoverIn(top)
}

func recoverIn(top *dir) error {
	return eachStaging(top, func(s staging) error {
		if errors.Is(unix.Flock(s.fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
			return nil // it is still at work
		}
		if p := s.committed(); p != "" {
			return s.finish(p)
		}
		return s.discard()
	})
}

// refuseHalfRestored keeps a save from holding a mix of two states.
func refuseHalfRestored(top *dir) error {
	return eachStaging(top, func(s staging) error {
		if s.committed() == "" {
			return nil
		}
		return proto.CodeBusy.Errorf("cannot save %s: a restore into it has not finished", quote(top.name)).
			WithHint("try again; if a crash cut the restore short, the sandbox's next start finishes it")
	})
}
