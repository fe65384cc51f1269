package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/anydriver"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func benchPool(b *testing.B) {
	sup := harness.StartSupervisor(b, harness.Options{})
	spec := proto.Spec{Image: sup.Image(b, harness.Debian), Network: proto.NetworkNone}
	harness.Must(sup.Client.CreatePool(harness.Context(b), proto.PoolRequest{Name: "warm", Size: 2, Spec: spec}))(b)
	// No trial shares the machine with the refill after the trial before.
	whenFull := func(work func()) trial {
		return func() time.Duration {
			anydriver.AwaitFull(b, sup, "warm")
			return timed(work)
		}
	}
	t := race(rounds,
		whenFull(func() { firstAnswer(b, sup.Create(b, harness.Debian, spec)) }),
		whenFull(func() {
			firstAnswer(b, sup.Sandbox(b, harness.Must(sup.Client.Take(harness.Context(b), "warm", proto.TakeRequest{ID: harness.Name("take")}))(b).Name))
		}),
		whenFull(func() {
			name := harness.Name("box")
			sup.CLI(b, "create", name, "--image", spec.Image, "--network", spec.Network).OK(b)
			sup.CLI(b, "exec", name, "--", "true").OK(b)
		}),
		whenFull(func() {
			sup.CLI(b, "exec", strings.TrimSpace(sup.CLI(b, "pool", "take", "warm", "--quiet").OK(b)), "--", "true").OK(b)
		}))
	ratio("`pool take` until the first exec answers, against a create and exec, by the API", t[1], t[0], 0.1)
	ratio("The same by the CLI", t[3], t[2], 0.2)
}
