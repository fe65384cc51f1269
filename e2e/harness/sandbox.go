package harness

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// A Sandbox is the client's sandbox, with helpers for tests.
type Sandbox struct {
	*client.Sandbox
	Commands
}

// Create makes a sandbox that ends with the test. Unless spec says otherwise, it has
// a fresh name and no network. If spec names an image, the recipe is not used.
func (s *Supervisor) Create(t testing.TB, image Image, spec proto.Spec) *Sandbox {
	t.Helper()
	spec.Name = cmp.Or(spec.Name, Name("box"))
	spec.Network = cmp.Or(spec.Network, proto.NetworkNone)
	if spec.Image == "" {
		spec.Image = s.Image(t, image)
	}
	box := s.Sandbox(t, spec.Name)
	Must(s.Client.Create(Context(t), spec))(t)
	return box
}

// Sandbox returns a sandbox that is made in another way, as by the CLI, and deletes it when the test ends.
func (s *Supervisor) Sandbox(t testing.TB, name string) *Sandbox {
	box := s.Client.Sandbox(name)
	// A private supervisor's sandboxes are removed with its namespace. If this delete fails, the end of the run removes the sandbox.
	if s.isShared {
		t.Cleanup(func() { _, _ = box.Delete(Context(t), client.NoWait()) })
	}
	return &Sandbox{Sandbox: box, Commands: Commands{&box.Agent}}
}

// Info is Status, which must succeed.
func (b *Sandbox) Info(t testing.TB) *proto.Sandbox {
	t.Helper()
	return Must(b.Status(Context(t)))(t)
}

// Container is the engine's name for the sandbox.
func (b *Sandbox) Container(t testing.TB) string {
	t.Helper()
	return b.Info(t).Container
}

// Await returns the first status that ok accepts.
func (b *Sandbox) Await(t testing.TB, what string, ok func(*proto.Sandbox) bool) *proto.Sandbox {
	t.Helper()
	var status *proto.Sandbox
	Eventually(t, b.Name()+": "+what, func() (err error) {
		if status, err = b.Status(Context(t)); err != nil || ok(status) {
			return err
		}
		return fmt.Errorf("it is %s, health %q, reason %+v, %d restarts", status.State, status.Health, status.StateReason, status.Restarts)
	})
	return status
}

// AwaitState returns the first status with the state.
func (b *Sandbox) AwaitState(t testing.TB, state proto.State) *proto.Sandbox {
	t.Helper()
	return b.Await(t, string(state), func(status *proto.Sandbox) bool { return status.State == state })
}
