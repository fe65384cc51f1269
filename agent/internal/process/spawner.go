// Package process starts the sandbox's processes, carries their input and output,
// and finds and ends all that descend from one command.
package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/forkexec"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/reaper"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Defaults are what a command gets unless it asks for something else.
type Defaults struct {
	// Env is the image's environment.
	Env []string
	// NetworkEnv, if set, returns variables to lay over Env, which are known only once the network is up.
	NetworkEnv func() map[string]string
	// Dir is where commands start. It is made if it is missing. Empty means the usual place.
	Dir string
	// Workspace is the directory that is kept. Empty means [proto.Workspace].
	Workspace string
	// User is the sandbox's user. Empty means the agent's own.
	User string
	// ProcessLimit, if set, returns the number of processes that a command's user may have, or zero for any.
	ProcessLimit func() int64
}

// A Spawner starts processes.
type Spawner struct {
	// Tree holds what the spawner started, and all that those started.
	Tree *Tree

	reaper       *reaper.Reaper
	env          []string
	networkEnv   func() map[string]string
	processLimit func() int64
	dir          string
	user         *User
	agentHome    string
	descriptors  descriptorBudget
	pipes        *pipeSizer
	// gate lets one goroutine at a time block in a fork or a lookup, which bounds the threads that they need.
	gate *threads.Gate
}

// NewSpawner returns a spawner whose children r collects.
func NewSpawner(r *reaper.Reaper, defaults Defaults, budget memory.Size) (*Spawner, error) {
	self, err := lookupUser(fmt.Sprintf("%d:%d", agentUID, agentGID))
	if err != nil {
		return nil, err
	}
	s := &Spawner{reaper: r, env: defaults.Env, networkEnv: defaults.NetworkEnv, processLimit: defaults.ProcessLimit, user: self, agentHome: self.Home, gate: threads.NewGate(1), pipes: &pipeSizer{budget: budget}}
	if defaults.User != "" {
		if s.user, err = lookupUser(defaults.User); err != nil {
			return nil, err
		}
	}
	if s.Tree, err = newTree(r); err != nil {
		return nil, err
	}
	s.descriptors.limit = int64(DescriptorLimit() / 2)
	return s, s.chooseDir(defaults.Dir, cmp.Or(defaults.Workspace, proto.Workspace))
}

// Dir resolves a path as a command would: an empty or relative one starts where commands do.
func (s *Spawner) Dir(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(s.dir, path)
}

// User resolves NAME, UID, NAME:GROUP or UID:GID. Empty means the sandbox's user.
func (s *Spawner) User(ctx context.Context, spec string) (u *User, err error) {
	if spec == "" {
		return s.user, nil
	}
	err = s.gate.Do(ctx, func() error {
		u, err = lookupUser(spec)
		return err
	})
	return u, err
}

// Environ returns the image's environment as u should see it, with extra laid over it.
func (s *Spawner) Environ(u *User, extra map[string]string) []string {
	over := map[string]string{}
	if Getenv(s.env, "PATH") == "" {
		over["PATH"] = defaultPath
	}
	// The engine sets HOME for the agent's user, unless the image has set one.
	if home := Getenv(s.env, "HOME"); home == "" || u.UID != agentUID && home == s.agentHome {
		over["HOME"] = u.Home
	}
	if s.networkEnv != nil {
		maps.Copy(over, s.networkEnv())
	}
	maps.Copy(over, extra)
	if len(over) == 0 {
		return slices.Clip(s.env)
	}
	env := slices.DeleteFunc(slices.Clone(s.env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, replaced := over[name]
		return replaced
	})
	for _, name := range slices.Sorted(maps.Keys(over)) {
		env = append(env, name+"="+over[name])
	}
	return env
}

// Getenv returns a variable's value in env.
func Getenv(env []string, name string) string {
	for _, entry := range env {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value
		}
	}
	return ""
}

// Shell returns the path of bash, or else of sh.
func (s *Spawner) Shell(ctx context.Context) (path string, err error) {
	err = s.gate.Do(ctx, func() error {
		for _, name := range []string{"bash", "sh"} {
			if path, err = lookPath(name, Getenv(s.env, "PATH")+":"+defaultPath, "/"); err == nil {
				return nil
			}
		}
		return proto.CodeShellNotFound.Errorf("cannot run shell text: the sandbox has neither bash nor sh").
			WithHint("run a program by its arguments, with no session, or use an image that has a shell")
	})
	return path, err
}

// A Spec describes one process.
type Spec struct {
	Argv []string
	// Env is the whole environment, as from [Spawner.Environ].
	Env []string
	// Dir is resolved by [Spawner.Dir].
	Dir  string
	User *User
	Mark Mark
	// Files become descriptors 0 and up. A nil one is /dev/null. The caller still closes them.
	Files []*os.File
	// Terminal makes descriptor 0 the controlling terminal.
	Terminal bool
	// Console puts the process in the foreground of the agent's own terminal, descriptor 0.
	Console bool
	// Shell is for a session's shell. It carries each command's mark in turn, but
	// belongs to none: ending a command spares it, and it does not count as work.
	Shell bool
}

// Spawn starts a process that leads a session of its own, with default signal
// handling, and that the OOM killer picks before the agent.
func (s *Spawner) Spawn(ctx context.Context, spec Spec) (child *Child, err error) {
	err = s.gate.Do(ctx, func() error {
		child, err = s.spawn(&spec)
		return err
	})
	return child, err
}

func (s *Spawner) spawn(spec *Spec) (*Child, error) {
	dir := s.Dir(spec.Dir)
	path, err := lookPath(spec.Argv[0], cmp.Or(Getenv(spec.Env, "PATH"), defaultPath), dir)
	if err != nil {
		return nil, err
	}
	child := &Child{user: spec.User, tree: s.Tree, done: make(chan struct{})}
	err = s.fork(child, path, dir, spec)
	if errors.Is(err, unix.ENOENT) && dir == s.dir && s.makeDir(dir) == nil {
		err = s.fork(child, path, dir, spec) // a command had removed it
	}
	if err != nil {
		return nil, explainStart(err, path, dir, spec.User)
	}
	return child, nil
}

func (s *Spawner) fork(child *Child, path, dir string, spec *Spec) error {
	attr := &forkexec.Attr{
		Path: path, Argv: spec.Argv, Env: spec.Env, Dir: dir, Credential: credential(spec.User),
		Foreground: spec.Console, Terminal: spec.Terminal, Idle: s.Tree.cpuScarce.Load(),
		// The child has the mark before its exec, so not even its first fork can escape it.
		Limits: map[int]unix.Rlimit{markResource: spec.Mark.limit()},
	}
	if s.processLimit != nil {
		if limit := uint64(s.processLimit()); limit > 0 {
			attr.Limits[unix.RLIMIT_NPROC] = unix.Rlimit{Cur: limit, Max: limit}
		}
	}
	for _, file := range spec.Files {
		attr.Files = append(attr.Files, int(cmp.Or(file, s.Tree.null).Fd()))
	}
	_, err := s.reaper.Start(reaper.Fork{
		Attr: attr,
		Started: func(pid int) {
			child.PID = pid
			s.Tree.register(pid, spec)
			child.oomRecheck = s.Tree.raiseNewOOMScores(pid, spec.Mark)
		},
		Exited: child.exited,
	})
	if errors.Is(err, unix.EPERM) && !canMark() {
		return proto.CodeUnsupported.Errorf("cannot mark a command's processes: the container has a limit on file locks").
			WithHint("start the container with no limit on file locks (ulimit -x)")
	}
	return err
}

func credential(u *User) *syscall.Credential {
	if u.IsAgent() {
		return nil
	}
	c := &syscall.Credential{Uid: uint32(u.UID), Gid: uint32(u.GID)}
	for _, gid := range u.Groups {
		c.Groups = append(c.Groups, uint32(gid))
	}
	return c
}

// DescriptorLimit is how many files the agent may have open.
var DescriptorLimit = sync.OnceValue(func() int {
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // fails only for a bad argument
	return int(min(limit.Cur, 1<<20))
})
