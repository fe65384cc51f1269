package soak

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

type fault string

const (
	kill         fault = "docker kill"
	pause        fault = "pause"
	pauseOutside fault = "docker pause"
	restart      fault = "supervisor restart"
	crash        fault = "supervisor kill -9"
)

const faultPace = 3 * time.Second

type faults struct {
	t       *testing.T
	sup     *harness.Supervisor
	workers []*worker
	random  *rand.Rand
	done    map[fault]int
	next    int
}

// inject goes round the sandboxes, so that none is killed often enough to be quarantined.
func (f *faults) inject(ctx context.Context, kinds []fault) {
	t := f.t
	for sleepAbout(ctx, f.random, faultPace) {
		kind, victim := kinds[f.random.IntN(len(kinds))], f.workers[f.next%len(f.workers)]
		f.next++
		f.done[kind]++
		victim.box.AwaitState(t, proto.StateRunning)
		switch kind {
		case kill:
			f.sup.Docker(t, "kill", victim.container)
		case pause:
			harness.Must(victim.box.Pause(harness.Context(t)))(t)
			sleepAbout(ctx, f.random, time.Second)
			harness.Must(victim.box.Start(harness.Context(t)))(t)
		case pauseOutside:
			f.sup.Docker(t, "pause", victim.container)
			sleepAbout(ctx, f.random, time.Second)
			f.sup.Docker(t, "unpause", victim.container)
		case restart:
			f.sup.Restart(t)
		case crash:
			f.sup.Kill()
			f.sup.Start(t)
		}
	}
}
