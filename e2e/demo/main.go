// Command demo does a coding task in an image shaped like SWE-bench's. It runs out of memory,
// follows the hint, and shows that nothing was lost. It fails if a step does not go as described.
package main

import (
	"context"
	"embed"
	"fmt"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

//go:embed task
var task embed.FS

func main() { rig.Main(runDemo) }

func runDemo(ctx context.Context, run *rig.Rig) error {
	s, err := newShell(ctx, run)
	if err != nil {
		return err
	}
	began := time.Now()

	s.heading("Make a sandbox from a task's image: a repository in /testbed, with Python set up by ~/.bashrc")
	s.run(ctx, `bulkhead create box --image "$IMAGE" --workspace workdir --memory 128m --network none`, 0)
	s.run(ctx, "bulkhead session create box dev --no-terminal --source '~/.bashrc'", 0)
	s.run(ctx, "bulkhead exec box --session dev -- 'python -m unittest 2>&1 | tail -n 6'", 0, "FAILED (failures=1)")

	s.heading("Patch the repository, and run its tests")
	s.run(ctx, "bulkhead exec -i box -- git apply < task/fix.patch", 0)
	s.run(ctx, "bulkhead exec box --session dev -- python -m unittest", 0, "Ran 2 tests", "OK")

	s.heading("Try a large input. The command dies, the cause is named, and the sandbox lives")
	s.run(ctx, "bulkhead cp task/large.py box:", 0)
	s.run(ctx, "bulkhead exec box --session dev -- export COUNT=3500000", 0)
	s.run(ctx, "bulkhead exec box --session dev -- python large.py", 137, "memory")
	s.run(ctx, "bulkhead diagnose box", 0, string(proto.CauseOOM)+":", "1. python large.py")

	s.heading("Follow the hint. The patch and the shell's variables are still there")
	s.followHint(ctx, "box")
	s.run(ctx, "bulkhead exec box --session dev -- python large.py", 0, "the median of 3500000 numbers is 0.50")
	s.run(ctx, "bulkhead exec box --session dev -- 'echo $COUNT $VIRTUAL_ENV; git diff --stat'", 0, "3500000 /opt/env", "stats.py")

	s.heading("Kill the container behind Bulkhead's back. It returns by itself with the patch, and says whose fault that was")
	s.killContainer(ctx, "box")
	s.run(ctx, "bulkhead exec box -- git diff --stat", 0, "stats.py")
	s.run(ctx, "bulkhead status box | head -7", 0, "via started", string(proto.FaultInfrastructure), string(proto.CauseKilledExternally))
	s.run(ctx, "bulkhead rm --yes box", 0)

	if s.err != nil {
		return fmt.Errorf("%w\nthe supervisor's log:\n%s", s.err, rig.Tail(s.supervisor.Log()))
	}
	fmt.Printf("\nThat took %s. The supervisor was a throwaway, and goes now.\n", time.Since(began).Round(100*time.Millisecond))
	return nil
}
