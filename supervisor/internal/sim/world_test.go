package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/pflag"
	"modernc.org/sqlite"

	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/config"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/daemon"
)

const token = "simulation"

// commitCall is the Call of the steps before and after a commit to either database. The hook must
// not block at those, since the store's callers hold mutexes, and the clock waits for them.
const commitCall = "commit"

// A world is a host with a fake engine, one supervisor after another, and a client of whichever is up.
type world struct {
	*testing.T
	engine *fake.Engine
	client *client.Client
	// id is the label of the world's goroutines.
	id    string
	hook  fake.Hook
	trace *trace
	// env holds settings for each supervisor that starts from now on.
	env map[string]string

	supervisor atomic.Pointer[supervisor]
	// exiting counts the supervisors whose goroutines have yet to end.
	exiting sync.WaitGroup
}

// A supervisor is one life of the program.
type supervisor struct {
	process *fake.Process
	disk    disk
	dial    func(context.Context) (net.Conn, error)
	// terminate is SIGTERM.
	terminate context.CancelFunc
	// down is closed when it has crashed, and returned when its main has returned err.
	down, returned chan struct{}
	crash          func()
	err            error
}

// hangLimit is how much real time a world may take. Only a busy loop, or a wait for a mutex whose
// holder waits for the virtual clock, takes as long.
const hangLimit = 5 * time.Minute

var serial atomic.Int64

// inWorld runs a test in a bubble, with a supervisor that has been started. The hook, which newHook
// makes, runs at every step. A failure, even a panic or a hang, prints repeat.
func inWorld(t *testing.T, pods bool, repeat string, newHook func(*world) fake.Hook, test func(*world)) {
	w := &world{id: fmt.Sprint("world-", serial.Add(1)), trace: &trace{}}
	hung := time.AfterFunc(hangLimit, func() {
		panic(fmt.Sprintf("the virtual clock is stuck:\n%s\n%s\nrepeat it with: %s", w.trace, w.goroutines(), repeat))
	})
	defer func() {
		hung.Stop()
		// The bubble panics if goroutines are still blocked when the test has ended.
		if leak := recover(); leak != nil {
			t.Errorf("%v\n%s", leak, w.goroutines())
		}
		if t.Failed() {
			t.Logf("what happened:\n%srepeat it with: %s", w.trace, repeat)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		// Every goroutine inherits the labels, and a panic prints them.
		pprof.SetGoroutineLabels(pprof.WithLabels(t.Context(), pprof.Labels("world", w.id, "repeat", repeat)))
		w.T = t
		w.hook = newHook(w)
		w.engine = fake.New(fake.Options{Pods: pods, Hook: w.hook})
		w.client = must(client.New("tcp://supervisor:7411", client.WithToken(token),
			client.WithDialer(func(ctx context.Context) (net.Conn, error) { return w.supervisor.Load().dial(ctx) })))(t)
		w.start(must(newDisk())(t))
		defer w.close()
		test(w)
	})
}

func (w *world) close() {
	w.stop()
	w.discard(w.supervisor.Load())
	w.exiting.Wait()
	w.client.Close()
	w.engine.Close()
	time.Sleep(10 * time.Minute) // The clock stops with the test, and a dial that nobody waits for may still be stalled.
}

// start starts a supervisor on a disk, and does not wait for it.
func (w *world) start(d disk) {
	s := &supervisor{process: fake.NewProcess(), disk: d, down: make(chan struct{}), returned: make(chan struct{})}
	s.crash = sync.OnceFunc(func() {
		s.process.Crash()
		close(s.down)
	})
	// The supervisor before may still hold the claim on its namespace, so each has its own. The fake has no namespaces.
	env := map[string]string{"BULKHEAD_STATE_DIR": string(d), "BULKHEAD_TOKEN": token, "BULKHEAD_NAMESPACE": fmt.Sprintf("sim%dx%d", os.Getpid(), serial.Add(1))}
	maps.Copy(env, w.env)
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(flags)
	settings := must(config.Load(flags, config.Environment{Getenv: func(name string) string { return env[name] }}))(w.T)

	var listener net.Listener
	listener, s.dial = s.process.Listen()
	var ctx context.Context
	ctx, s.terminate = context.WithCancel(context.Background())
	commitHooks.Store(string(d), sqlite.CommitHookFn(func() int32 { return w.commit(s) }))
	w.supervisor.Store(s)
	w.trace.add("the supervisor starts")
	go func() {
		defer close(s.returned)
		defer listener.Close()
		s.err = daemon.Run(ctx, settings, daemon.Host{
			Log:        slog.New(slog.NewTextHandler(logWriter{w.trace, s.process}, &slog.HandlerOptions{ReplaceAttr: briefly})),
			OpenDriver: func() (daemon.Driver, error) { return w.engine.Connect(s.process), nil },
			Listen:     func(context.Context) ([]net.Listener, error) { return []net.Listener{listener}, nil },
		})
	}()
}

// crash is kill -9. It does not block, so a hook may call it.
func (w *world) crash() { w.supervisor.Load().crash() }

// stop is SIGTERM, and waits. It does nothing to a supervisor that has crashed.
func (w *world) stop() {
	s := w.supervisor.Load()
	if s.process.Crashed() {
		return
	}
	w.trace.add("the supervisor is told to stop")
	s.terminate()
	select {
	case <-s.down:
	case <-s.returned:
		if s.err != nil && !errors.Is(s.err, context.Canceled) {
			w.trace.add("it ended with: %v", s.err)
		}
	case <-time.After(10 * time.Minute):
		w.Errorf("the supervisor does not stop:\n%s", w.goroutines())
	}
}

// bury returns a copy of the disk as a supervisor left it when it crashed or stopped. Since then
// it has been unable to commit, to call the engine or to answer, and the rest that it does is
// done to the old disk.
func (w *world) bury() disk {
	s := w.supervisor.Load()
	s.crash()
	synctest.Wait()
	left := must(s.disk.clone())(w.T)
	w.discard(s)
	return left
}

func (w *world) discard(s *supervisor) {
	s.process.Exit()
	s.terminate()
	w.exiting.Go(func() {
		select {
		case <-s.returned:
		case <-time.After(time.Hour):
			w.Errorf("a supervisor's goroutines do not end:\n%s", w.goroutines())
		}
		if _, first := commitHooks.LoadAndDelete(string(s.disk)); first {
			if err := s.disk.remove(); err != nil {
				w.Error(err)
			}
		}
	})
}

// restart crashes the supervisor if it is up, and starts the next.
func (w *world) restart() { w.start(w.bury()) }

// fillDisk leaves the supervisor's disk no room.
func (w *world) fillDisk() {
	synctest.Wait()
	w.check(w.supervisor.Load().disk.fill())
}

// damageRecord stops the supervisor, overwrites a stretch of record.db with zeros, and starts the next.
func (w *world) damageRecord(from, to float64) {
	w.stop()
	left := w.bury()
	if err := left.zero("record.db", from, to); !errors.Is(err, os.ErrNotExist) {
		w.check(err)
	}
	w.start(left)
}

// commitHooks holds the hook of each disk's databases.
var commitHooks sync.Map

func init() {
	sqlite.RegisterConnectionHook(func(conn sqlite.ExecQuerierContext, dsn string) error {
		name, err := url.Parse(dsn)
		if err != nil {
			return err
		}
		if hook, ok := commitHooks.Load(filepath.Dir(name.Path)); ok {
			conn.(sqlite.HookRegisterer).RegisterCommitHook(hook.(sqlite.CommitHookFn)) //nolint:errcheck // Both are always so.
			// A short log is quick to copy and to recover. This fails only on a damaged database, which the store must report itself.
			_, _ = conn.ExecContext(context.Background(), "PRAGMA wal_autocheckpoint = 64", nil)
		}
		return nil
	})
}

// commit runs inside SQLite, which rolls back unless it returns zero.
func (w *world) commit(s *supervisor) int32 {
	for _, done := range []bool{false, true} {
		if s.process.Crashed() {
			return 1
		}
		_ = w.hook(context.Background(), fake.Step{Call: commitCall, Done: done})
	}
	return 0
}

// goroutines returns the stacks of the world's goroutines.
func (w *world) goroutines() stacks {
	var all strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&all, 1)
	_, groups, _ := strings.Cut(all.String(), "\n")
	var own stacks
	for group := range strings.SplitSeq(groups, "\n\n") {
		var count int
		if _, err := fmt.Sscan(group, &count); err == nil && strings.Contains(group, `"`+w.id+`"`) {
			own.count, own.text = own.count+count, own.text+group+"\n\n"
		}
	}
	return own
}

type stacks struct {
	count int
	text  string
}

func (s stacks) String() string { return s.text }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}
