package sim

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/config"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/daemon"
)

var largeFleet = flag.Int("fleet", 10_000, "how many sandboxes the benchmark holds on the fake driver")

// BenchmarkBulkhead prints rows for the table of `make bench`. Its clock is real.
func BenchmarkBulkhead(b *testing.B) { b.Run("thousands", benchThousands) }

// How much a cost may grow with ten times the sandboxes. Both leave room for noise, and for caches that no longer hold everything.
const (
	constant = 2
	linear   = 20
)

// A cost is a time, and how it may grow with the fleet.
type cost struct {
	what   string
	growth float64
	took   time.Duration
}

// A fleet is a supervisor on the fake driver, with its state in memory so that no sync of a disk is timed.
type fleet struct {
	*testing.B
	engine *fake.Engine
	disk   disk
	client *client.Client
	stop   func()
	size   int
}

func benchThousands(b *testing.B) {
	f := &fleet{B: b, engine: fake.New(fake.Options{})}
	defer f.engine.Close()
	var err error
	f.disk, err = newDisk()
	f.check(nil, err)
	defer func() { f.check(nil, f.disk.remove()) }()
	f.start()
	defer func() { f.stop() }()
	f.check(f.client.CreatePool(b.Context(), proto.PoolRequest{Name: "warm", Size: 4, Spec: proto.Spec{Image: fake.Image}}))

	small, large := f.measure(*largeFleet/10), f.measure(*largeFleet)
	for i, c := range large {
		grown, missed := c.took.Seconds()/small[i].took.Seconds(), ""
		if grown > c.growth {
			missed = ", **missed**"
		}
		fmt.Printf("| %s, %d fake sandboxes against %d | %s | %s | %.2f x | at most %g x%s |\n",
			c.what, *largeFleet, *largeFleet/10, human.Measured(c.took), human.Measured(small[i].took), grown, c.growth, missed)
	}
}

func (f *fleet) check(_ any, err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fleet) start() {
	env := map[string]string{"BULKHEAD_STATE_DIR": string(f.disk), "BULKHEAD_TOKEN": token, "BULKHEAD_NAMESPACE": fmt.Sprint("scale", os.Getpid())}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(flags)
	settings, err := config.Load(flags, config.Environment{Getenv: func(name string) string { return env[name] }})
	f.check(nil, err)
	process := fake.NewProcess()
	listener, dial := process.Listen()
	f.client, err = client.New("tcp://supervisor:7411", client.WithToken(token), client.WithDialer(dial))
	f.check(nil, err)
	ctx, terminate := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		defer listener.Close()
		err := daemon.Run(ctx, settings, daemon.Host{
			Log:        slog.New(slog.DiscardHandler),
			OpenDriver: func() (daemon.Driver, error) { return f.engine.Connect(process), nil },
			Listen:     func(context.Context) ([]net.Listener, error) { return []net.Listener{listener}, nil },
		})
		if err != nil && ctx.Err() == nil {
			f.Error(err)
		}
	})
	f.stop = func() {
		f.client.Close()
		terminate()
		running.Wait()
		process.Exit()
	}
}

func (f *fleet) grow(to int) {
	var creating errgroup.Group
	creating.SetLimit(16)
	for ; f.size < to; f.size++ {
		spec := proto.Spec{Name: fmt.Sprint("box", f.size), Image: fake.Image, Labels: map[string]string{"group": fmt.Sprint(f.size / 16)}}
		creating.Go(func() error {
			_, err := f.client.Create(f.Context(), spec)
			return err
		})
	}
	f.check(nil, creating.Wait())
}

func (f *fleet) measure(size int) []cost {
	f.grow(size)
	ctx, box, extra := f.Context(), f.client.Sandbox("box0"), f.client.Sandbox("extra")
	return []cost{
		{"CPU time of an idle minute", linear, idleMinute()},
		{"`exec`", constant, p50(201, func() { f.check(box.Exec(ctx, proto.ExecRequest{Script: "true"})) })},
		{"`status`", constant, p50(201, func() { f.check(box.Status(ctx)) })},
		{"`diagnose`", constant, p50(21, func() { f.check(box.Diagnose(ctx, proto.DiagnoseQuery{})) })},
		{"`create` and `rm`", constant, p50(51, func() {
			f.check(f.client.Create(ctx, proto.Spec{Name: extra.Name(), Image: fake.Image}))
			f.check(extra.Delete(ctx))
		})},
		{"`fork` and `rm`", constant, p50(21, func() {
			forks, err := box.Fork(ctx, proto.ForkRequest{Count: 1})
			f.check(nil, err)
			f.check(f.client.Sandbox(forks[0].Name).Delete(ctx))
		})},
		{"`pool take` and `rm`", constant, p50(21, func() {
			taken, err := f.client.Take(ctx, "warm", proto.TakeRequest{})
			f.check(nil, err)
			f.check(f.client.Sandbox(taken.Name).Delete(ctx))
		})},
		{"`ls --label` of 16", linear, p50(9, func() { f.check(f.client.Sandboxes(ctx, proto.SandboxQuery{Labels: []string{"group=1"}})) })},
		{"`ls`", linear, p50(5, func() { f.check(f.client.Sandboxes(ctx, proto.SandboxQuery{})) })},
		{"`top`", linear, p50(5, func() { f.check(f.client.Top(ctx)) })},
		{"`report`", linear, p50(3, func() { f.check(f.client.Report(ctx, proto.ReportQuery{})) })},
		{"A restart of the supervisor", linear, p50(1, f.restart)},
	}
}

// restart returns once each sandbox has answered a call.
func (f *fleet) restart() {
	f.stop()
	f.start()
	for i := range f.size {
		f.check(f.client.Sandbox(fmt.Sprint("box", i)).Exec(f.Context(), proto.ExecRequest{Script: "true"}))
	}
}

func p50(n int, work func()) time.Duration {
	runtime.GC()
	times := make([]time.Duration, n)
	for i := range times {
		began := time.Now()
		work()
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[n/2]
}

// idleMinute includes the fake agents' part of each probe.
func idleMinute() time.Duration {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	runtime.GC()
	before := used()
	time.Sleep(time.Minute) // The window is the measurement.
	return used() - before
}
