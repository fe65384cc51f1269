// Command demo works in a sandbox, runs it out of memory, kills it, and shows that
// it comes back and that Bulkhead can say what happened. It fails if a step does
// not go as told.
package main

import (
	"context"
	"embed"
	"fmt"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

//go:embed project/*.py
var project embed.FS

func main() { rig.Main(perform) }

func perform(ctx context.Context, run *rig.Rig) error {
	s, err := newStage(ctx, run)
	if err != nil {
		return err
	}
	began := time.Now()

	s.tell("Make a sandbox from an ordinary image, and work in it")
	s.show(ctx, `bulkhead create box --image "$IMAGE" --memory 128m --network none`, 0)
	s.show(ctx, "bulkhead cp project box:/workspace", 0)
	s.show(ctx, "bulkhead exec box --session dev -- cd project", 0)
	s.show(ctx, "bulkhead exec box --session dev -- python3 -m unittest", 0, "Ran 3 tests")
	s.show(ctx, "bulkhead exec box --session dev -- 'python3 primes.py 1000000 | tee answer'", 0, "78498 primes")

	s.tell("Ask for too much. The command dies, the cause is named, and the sandbox lives")
	s.show(ctx, "bulkhead exec box -- python3 project/primes.py 100000000", 137, "memory")
	s.show(ctx, "bulkhead diagnose box", 0, string(proto.CauseOOM)+":", "1. python3 project/primes.py 100000000")
	s.show(ctx, "bulkhead exec box --session dev -- pwd", 0, "/workspace/project")

	s.tell("Kill the container behind Bulkhead's back. It returns by itself, with its workspace")
	s.crash(ctx, "box")
	s.show(ctx, "bulkhead status box | head -6", 0, "via started")
	s.show(ctx, "bulkhead exec box -- cat project/answer", 0, "78498 primes")

	s.tell("Ask what happened")
	s.show(ctx, "bulkhead diagnose box", 0, string(proto.CauseKilledExternally), string(proto.CauseOOM), "primes.py 100000000")
	s.show(ctx, "bulkhead rm --yes box", 0)

	if s.err != nil {
		return fmt.Errorf("%w\nthe supervisor's log:\n%s", s.err, rig.Tail(s.supervisor.Log()))
	}
	fmt.Printf("\nThat took %s. The supervisor was a throwaway, and goes now.\n", time.Since(began).Round(100*time.Millisecond))
	return nil
}
