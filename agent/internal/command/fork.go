package command

import (
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/output"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A forker runs each job as a process of its own.
type forker struct {
	spawner *process.Spawner
	// The rest is for the main command.
	main    Main
	flushed func()
}

func (f forker) Start(ctx context.Context, job *Job) (Execution, error) {
	req := job.Request
	user, err := f.spawner.User(ctx, req.User)
	if err != nil {
		return nil, err
	}
	spec := process.Spec{Argv: req.Argv, Env: f.environ(req, user), Dir: req.Cwd, User: user, Mark: job.Mark}
	if req.Login && !filepath.IsAbs(spec.Dir) {
		spec.Dir = filepath.Join(user.Home, spec.Dir)
	}
	if len(req.Argv) == 0 {
		shell, err := f.spawner.Shell(ctx)
		if err == nil {
			err = passScript(&spec, shell, req.Script)
		}
		if err != nil {
			return nil, err
		}
		for _, file := range spec.Files {
			defer file.Close()
		}
	}
	if f.main.Console {
		spec.Console, spec.Files = true, []*os.File{os.Stdin, os.Stdout, os.Stderr}
		child, err := f.spawner.Spawn(ctx, spec)
		return &forked{process: &process.Process{Child: child}, output: job.Output}, err
	}
	p, err := f.spawner.Start(ctx, spec, process.Stdio{
		Stdout: tee(job.Output.Writer(proto.Stdout), f.main.Stdout), Stderr: tee(job.Output.Writer(proto.Stderr), f.main.Stderr),
		Merge: req.MergeStreams, Stdin: job.Stdin, OpenStdin: req.OpenStdin, StdinFile: f.main.Stdin, Terminal: req.Terminal,
	})
	return &forked{process: p, output: job.Output, flushed: f.flushed}, err
}

func tee(first, second io.Writer) io.Writer {
	if second == nil {
		return first
	}
	return io.MultiWriter(first, second)
}

func (f forker) environ(req *proto.ExecRequest, user *process.User) (env []string) {
	given := req.Env
	if req.Login {
		given = map[string]string{"USER": user.Name, "LOGNAME": user.Name}
		maps.Copy(given, req.Env)
	}
	if req.EmptyEnv {
		for _, name := range slices.Sorted(maps.Keys(given)) {
			env = append(env, name+"="+given[name])
		}
		return env
	}
	env = f.spawner.Environ(user, given)
	if req.Terminal != nil && process.Getenv(env, "TERM") == "" {
		env = append(env, "TERM=xterm")
	}
	return env
}

// forked is a job that runs as a process.
type forked struct {
	process *process.Process
	output  *output.Log
	flushed func()
}

func (f *forked) PID() int                        { return f.process.PID }
func (f *forked) Input() *process.Input           { return f.process.Input() }
func (f *forked) Signal(signal unix.Signal) error { return f.process.SignalForeground(signal) }

func (f *forked) Wait() Exit {
	exit := f.process.Wait()
	f.process.Flush(f.output.Ending)
	if f.flushed != nil {
		f.flushed()
	}
	return Exit{Exit: exit}
}

func (f *forked) Interrupt(force bool) {
	// The result says what became of it, whether or not these arrive.
	switch {
	case force:
		f.process.Kill()
	case f.process.Terminal() != nil:
		_ = f.process.Signal(unix.SIGHUP) // a shell on a terminal ignores TERM
	}
}

func (f *forked) Resize(size proto.WindowSize) error {
	if f.process.Terminal() == nil {
		return nil
	}
	return process.Resize(f.process.Terminal(), size)
}
