// Package rig provides what the scenarios, the demo and the image build need of a
// machine: Bulkhead's programs, a Docker engine, images that come from no registry,
// and throwaway hosts. Tests use it through package harness.
//
// All that a [Rig] makes is undone by its cleaner, a second process that waits for
// the first to end, so nothing is left even after a panic or kill -9.
package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// A Rig is one run: a scratch directory, and a cleaner for all that the run makes.
type Rig struct {
	// Root is the top of the checkout.
	Root string
	// Dir is removed when the run ends. Its path is short, to leave room for sockets.
	Dir string

	id       string
	cache    string
	cleaner  *cleaner
	names    atomic.Int64
	programs map[Program]func() (string, error)
	engine   func() (*Engine, error)
}

// Start begins a run. It must be the first thing that its program does, because the
// rig's helper processes are this same program, and in them it does not return.
func Start() (*Rig, error) {
	runRole()
	// Under nohup or in the background, what the rig starts would ignore these too. A caught signal is not inherited.
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	module, err := Output(exec.CommandContext(context.Background(), "go", "env", "GOMOD"))
	if err != nil {
		return nil, err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, fmt.Errorf("cannot find a cache directory: %w", err)
	}
	id := "t" + strings.ToLower(rand.Text()[:7])
	r := &Rig{Root: filepath.Dir(module), Dir: filepath.Join(os.TempDir(), "bulkhead-"+id), id: id, cache: filepath.Join(cache, "bulkhead")}
	if r.cleaner, err = startCleaner(); err != nil {
		return nil, err
	}
	r.cleaner.add(cleanup{Dir: r.Dir})
	if err := errors.Join(os.Mkdir(r.Dir, 0o755), os.Mkdir(filepath.Join(r.Dir, "bin"), 0o755), os.MkdirAll(r.cache, 0o755)); err != nil {
		return nil, fmt.Errorf("cannot make the run's directories: %w", err)
	}
	r.engine = sync.OnceValues(r.findEngine)
	r.programs = map[Program]func() (string, error){}
	for _, program := range append([]Program{PlainSupervisor}, Programs...) {
		r.programs[program] = sync.OnceValues(func() (string, error) { return r.provide(program) })
	}
	return r, r.collectRaces()
}

// Main is the main function of a program that does one job with a rig.
func Main(job func(context.Context, *Rig) error) {
	r, err := Start()
	if err == nil {
		err = errors.Join(job(context.Background(), r), r.Close())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Prepare builds the programs and, meanwhile, loads the images into the engine. It
// returns the programs' directory and the images' names.
func (r *Rig) Prepare(ctx context.Context, images ...Image) (bin string, refs []string, err error) {
	engine, err := r.Engine()
	if err != nil {
		return "", nil, err
	}
	var work errgroup.Group
	work.Go(func() (err error) {
		bin, err = r.ProgramDir()
		return err
	})
	refs = make([]string, len(images))
	for i, image := range images {
		work.Go(func() (err error) {
			refs[i], err = engine.Load(ctx, image)
			return err
		})
	}
	err = work.Wait()
	return bin, refs, err
}

// Close undoes all that the run made, and reports whether anything is left.
func (r *Rig) Close() error { return r.cleaner.finish() }

// Name returns a fresh name. A container, volume, network or image that has it in
// its own name or in a label's value is removed when the run ends.
func (r *Rig) Name(prefix string) string {
	return fmt.Sprintf("%s-%s%04d", prefix, r.id, r.names.Add(1))
}

// MakeDir makes a fresh directory under Dir.
func (r *Rig) MakeDir(prefix string) (string, error) {
	dir := filepath.Join(r.Dir, fmt.Sprintf("%s%d", prefix, r.names.Add(1)))
	return dir, os.Mkdir(dir, 0o755)
}

// Env is this process's environment without the settings that would point
// Bulkhead's programs or Docker's client at something that is not the run's.
func Env(extra ...string) []string {
	var env []string
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(name, "BULKHEAD_") && name != "DOCKER_CONTEXT" && name != "NOTIFY_SOCKET" {
			env = append(env, entry)
		}
	}
	return append(env, extra...)
}

// Say tells the user of something slow, or of a change to the machine.
func Say(format string, args ...any) { fmt.Fprintf(os.Stderr, "== "+format+"\n", args...) }
