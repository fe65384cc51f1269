package process

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// settle chooses where commands start: the given directory, else the agent's own,
// which is the image's WORKDIR, else the workspace. As PID 1 it makes the workspace.
func (s *Spawner) settle(given string) (err error) {
	if s.dir, err = filepath.Abs(given); err != nil {
		return fmt.Errorf("cannot tell where commands should start: %w", err)
	}
	if s.Tree.self != 1 {
		return nil
	}
	// On a read-only root these fail, and there may be no workspace.
	_ = s.makeDir(proto.Workspace)
	var stat unix.Stat_t
	if unix.Lstat(proto.Workspace, &stat) != nil {
		if s.dir == proto.Workspace {
			s.dir = "/"
		}
		return nil
	}
	if stat.Uid == 0 && s.user.UID != 0 { // as a new volume is
		_ = os.Lchown(proto.Workspace, s.user.UID, s.user.GID)
	}
	if given == "" && s.dir == "/" {
		s.dir = proto.Workspace
	}
	return nil
}

// makeDir makes a directory for the sandbox's user. It fails if there is one already.
func (s *Spawner) makeDir(path string) error {
	const mode = 0o755
	if err := os.MkdirAll(filepath.Dir(path), mode); err != nil {
		return err
	}
	if err := os.Mkdir(path, mode); err != nil {
		return err
	}
	return os.Lchown(path, s.user.UID, s.user.GID)
}
