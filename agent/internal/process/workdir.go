package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// chooseDir sets where commands start: the given directory, else the agent's own,
// which is the image's WORKDIR, else the workspace. As PID 1 it makes the workspace.
func (s *Spawner) chooseDir(given, workspace string) (err error) {
	if s.dir, err = filepath.Abs(given); err != nil {
		return fmt.Errorf("cannot tell where commands should start: %w", err)
	}
	if s.Tree.self != 1 {
		return nil
	}
	// On a read-only root these fail, and there may be no workspace.
	_ = s.makeDir(workspace)
	var stat unix.Stat_t
	if unix.Lstat(workspace, &stat) != nil {
		if s.dir == workspace {
			s.dir = "/"
		}
		return nil
	}
	// A new volume belongs to root. A directory with files keeps its owner, because git, for one,
	// refuses a repository whose directory belongs to someone else.
	if stat.Uid == 0 && s.user.UID != 0 && isEmpty(workspace, mountPoints()) {
		_ = os.Lchown(workspace, s.user.UID, s.user.GID)
	}
	if given == "" && s.dir == "/" {
		s.dir = workspace
	}
	return nil
}

// isEmpty reports whether dir holds nothing but what mounting made: mount points, the directories
// that lead to them, and the lost+found of a new file system.
func isEmpty(dir string, mounts []string) bool {
	listing, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer listing.Close()
	for {
		names, err := listing.Readdirnames(1)
		if err != nil {
			return errors.Is(err, io.EOF)
		}
		entry := filepath.Join(dir, names[0])
		if names[0] == "lost+found" || slices.Contains(mounts, entry) {
			continue
		}
		leadsToMount := slices.ContainsFunc(mounts, func(mount string) bool { return strings.HasPrefix(mount, entry+"/") })
		if !leadsToMount || !isEmpty(entry, mounts) {
			return false
		}
	}
}

func mountPoints() (points []string) {
	table, _ := os.ReadFile("/proc/self/mounts") // The agent does not start without /proc.
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 1 {
			points = append(points, unescape.Replace(fields[1]))
		}
	}
	return points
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
