// Package soak runs mixed work under random faults, and checks that nothing goes wrong or grows.
package soak

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/footprint"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var (
	duration  = flag.Duration("duration", 10*time.Minute, "how long to work")
	sandboxes = flag.Int("sandboxes", 20, "how many sandboxes work")
	seed      = flag.Uint64("seed", 1, "the seed of the work and the faults")
	pace      = flag.Duration("pace", 100*time.Millisecond, "the mean pause between one sandbox's calls")
)

// cpuLimits are given to the sandboxes in turn. Zero is no limit.
var cpuLimits = []float64{0, 0.2, 0.5}

func TestMain(m *testing.M) { harness.Main(m) }

// The supervisor is restarted only in the first part of the run, so that the rest shows growth within one process.
func TestSoak(t *testing.T) {
	sup := harness.StartSupervisor(t, harness.Options{})
	workers := make([]*worker, *sandboxes)
	for i := range workers {
		spec := proto.Spec{Limits: proto.Limits{Memory: 64 << 20, CPUs: cpuLimits[i%len(cpuLimits)]}}
		if i%2 == 1 {
			spec.Storage = proto.StorageEphemeral
		}
		box := sup.Create(t, harness.Busybox, spec)
		box.Sh(t, "echo "+box.Name()+" >marker; : >ran")
		workers[i] = &worker{t: t, box: box, container: box.Container(t), random: rand.New(rand.NewPCG(*seed, uint64(i))), finished: map[string]bool{}}
	}
	faults := &faults{t: t, sup: sup, workers: workers, random: rand.New(rand.NewPCG(*seed, 1<<32)), done: map[fault]int{}}

	phase := func(length time.Duration, kinds ...fault) load {
		ctx, cancel := context.WithTimeout(t.Context(), length)
		defer cancel()
		var working sync.WaitGroup
		defer working.Wait()
		for _, w := range workers {
			working.Go(func() { w.work(ctx) })
		}
		faults.inject(ctx, kinds)
		working.Wait()
		for _, w := range workers {
			w.audit()
		}
		return loadOf(t, sup, workers)
	}
	phase(*duration*3/10, kill, pause, pauseOutside, restart, crash)
	before := phase(*duration*2/10, kill, pause, pauseOutside)
	after := phase(*duration*5/10, kill, pause, pauseOutside)

	var calls, lost, refused, backups, restores int
	for _, w := range workers {
		calls, lost, refused = calls+w.calls, lost+w.lost, refused+w.refused
		backups, restores = backups+w.backups, restores+w.restores
	}
	t.Logf("%d jobs, %d lost with their sandbox, %d calls refused or cut; faults: %v", calls, lost, refused, faults.done)
	t.Logf("%d backups, %d restores", backups, restores)
	harness.Eventually(t, "no helper container", func() error {
		if left := sup.Docker(t, "ps", "--all", "--quiet", "--filter", "label=bulkhead.namespace="+sup.Namespace, "--filter", "label=bulkhead.helper"); left != "" {
			return fmt.Errorf("there are %s", left)
		}
		return nil
	})
	t.Logf("half-way: %v", before)
	t.Logf("at the end: %v", after)
	harness.Eventually(t, "the load is back where it was half-way", func() error {
		if now := loadOf(t, sup, workers); now.exceeds(before) {
			return fmt.Errorf("it is %v", now)
		}
		return nil
	})
}

// A load is what the supervisor and the largest agent hold.
type load struct {
	goroutines        int
	supervisor, agent footprint.Footprint
}

func (l load) String() string {
	return fmt.Sprintf("supervisor %d goroutines, %d descriptors, %s; largest agent %d descriptors, %s",
		l.goroutines, l.supervisor.Descriptors, human.Size(l.supervisor.Resident), l.agent.Descriptors, human.Size(l.agent.Resident))
}

// exceeds allows for pooled connections and the collector's slack. A leak for each call or fault is far more.
func (l load) exceeds(earlier load) bool {
	slack := *sandboxes
	return l.goroutines > earlier.goroutines+2*slack ||
		l.supervisor.Descriptors > earlier.supervisor.Descriptors+slack ||
		l.supervisor.Resident > earlier.supervisor.Resident*5/4 ||
		l.agent.Descriptors > earlier.agent.Descriptors+8 ||
		l.agent.Resident > earlier.agent.Resident*3/2
}

func loadOf(t *testing.T, sup *harness.Supervisor, workers []*worker) load {
	l := load{supervisor: harness.Must(footprint.Of(sup.Process.PID()))(t)}
	for _, w := range workers {
		agent := harness.Must(footprint.Of(sup.Inspect(t, w.container).State.Pid))(t)
		l.agent.Descriptors, l.agent.Resident = max(l.agent.Descriptors, agent.Descriptors), max(l.agent.Resident, agent.Resident)
	}
	metrics := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", strings.TrimPrefix(sup.Address, "unix://"))
	}}}
	resp, err := metrics.Get("http://bulkhead/metrics")
	harness.Check(t, err)
	defer resp.Body.Close()
	_, count, _ := strings.Cut(string(harness.Must(io.ReadAll(resp.Body))(t)), "\ngo_goroutines ")
	harness.Must(fmt.Sscan(count, &l.goroutines))(t)
	return l
}

// sleepAbout pauses for about mean, and reports whether to go on.
func sleepAbout(ctx context.Context, random *rand.Rand, mean time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(time.Duration(random.Int64N(int64(2*mean) + 1))):
		return true
	}
}
