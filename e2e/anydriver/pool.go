package anydriver

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Pool fills a pool of one, takes from it, and removes it. It has two sandboxes at most.
func Pool(t *testing.T, sup *harness.Supervisor, spec proto.Spec) {
	name, c := harness.Name("pool"), sup.Client
	if spec.Image == "" {
		spec.Image, spec.Network = sup.Image(t, harness.Busybox), proto.NetworkNone
	}
	spec.Limits.CPUs /= 2 // Together they take no more of a node than one sandbox of spec.
	spec.Name, spec.Labels, spec.Env, spec.TTL = "", map[string]string{"pool": name}, map[string]string{"WORD": "warm"}, proto.MillisOf(time.Hour)
	created := harness.Must(c.CreatePool(harness.Context(t), proto.PoolRequest{Name: name, Size: 1, Spec: spec}))(t)
	t.Cleanup(func() { _, _ = c.DeletePool(harness.Context(t), name) }) // It is gone already, unless the test failed.
	want(t, created.Spec.Env["WORD"], proto.Masked)
	listed := func() int {
		return len(harness.Must(c.Sandboxes(harness.Context(t), proto.SandboxQuery{Labels: []string{"pool=" + name}}))(t))
	}
	AwaitFull(t, sup, name)
	want(t, listed(), 0)

	req := proto.TakeRequest{ID: "episode-1", Labels: map[string]string{"episode": "1"}}
	taken := harness.Must(c.Take(harness.Context(t), name, req))(t)
	box := sup.Sandbox(t, taken.Name)
	want(t, fmt.Sprintln(taken.State, taken.Pool.Name, taken.Spec.Labels["episode"], listed()), "running "+name+" 1 1\n")
	want(t, taken.CreatedAt.After(taken.ChangedAt), true) // Its life begins after it began to run. A guest's clock differs from ours.
	want(t, taken.ExpiresAt.Sub(taken.CreatedAt), time.Hour)
	want(t, box.Sh(t, "echo $WORD | tee marker"), "warm\n")
	want(t, harness.Must(box.History(harness.Context(t), proto.TimelineQuery{}))(t)[0].Route, proto.RouteTake.Name)
	want(t, harness.Must(box.Events(harness.Context(t), proto.TimelineQuery{}))(t)[0].Type, proto.EventTaken)
	want(t, harness.Must(c.Take(harness.Context(t), name, req))(t).ID, taken.ID)

	AwaitFull(t, sup, name)
	harness.Must(c.DeletePool(harness.Context(t), name))(t)
	_, err := c.Take(harness.Context(t), name, proto.TakeRequest{})
	want(t, errors.Is(err, proto.CodePoolNotFound), true)
	want(t, box.Sh(t, "cat marker"), "warm\n")
	harness.Must(box.Delete(harness.Context(t)))(t)
}

// AwaitFull waits until all the members of a pool are ready.
func AwaitFull(t testing.TB, sup *harness.Supervisor, name string) {
	t.Helper()
	harness.Eventually(t, "a full pool", func() error {
		p, err := sup.Client.Pool(harness.Context(t), name)
		if err == nil && p.Ready != p.Size {
			err = fmt.Errorf("%d of %d are ready, and the problem is %q", p.Ready, p.Size, fmt.Sprint(p.Problem))
		}
		return err
	})
}
