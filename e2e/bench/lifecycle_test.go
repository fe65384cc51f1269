package bench

import (
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// plainRun is `docker run -d` for a container like a sandbox, with no Bulkhead in it.
func plainRun(name, image string) []string {
	return []string{"run", "--detach", "--name", name, "--network", "none", "--memory", "512m", "--pids-limit", "512", image, "sleep", "86400"}
}

// firstAnswer returns once a command has run in box.
func firstAnswer(b *testing.B, box *harness.Sandbox) {
	for ctx := harness.Context(b); ; time.Sleep(2 * time.Millisecond) {
		if result, err := box.Exec(ctx, proto.ExecRequest{Argv: []string{"true"}}); err == nil && result.ExitStatus() == 0 {
			return
		} else if ctx.Err() != nil {
			b.Fatalf("%s does not answer: %v", box.Name(), err)
		}
	}
}

func benchLifecycle(b *testing.B) {
	sup := harness.StartSupervisor(b, harness.Options{})
	image := sup.Image(b, harness.Debian)
	var plain []string
	var boxes []*harness.Sandbox
	t := race(rounds,
		p50(1, func() {
			plain = append(plain, harness.Name("plain"))
			sup.Docker(b, plainRun(plain[len(plain)-1], image)...)
		}),
		p50(1, func() {
			boxes = append(boxes, sup.Create(b, harness.Debian, proto.Spec{Image: image}))
			firstAnswer(b, boxes[len(boxes)-1])
		}))
	b.Cleanup(func() { sup.Docker(b, append([]string{"rm", "--force"}, plain...)...) })
	ratio("Create until the first exec answers, against `docker run -d`", t[1], t[0], 1.2)

	// Each is killed once, since a sandbox that crashes again is made to wait.
	next := -1
	t = race(rounds,
		func() time.Duration {
			next++
			sup.Docker(b, "kill", plain[next])
			return timed(func() { sup.Docker(b, "start", plain[next]) })
		},
		func() time.Duration {
			sup.Docker(b, "kill", boxes[next].Container(b))
			return timed(func() { firstAnswer(b, boxes[next]) })
		})
	ratio("`docker kill` until the next exec answers, against `docker start`", t[1], t[0], 2)
}
