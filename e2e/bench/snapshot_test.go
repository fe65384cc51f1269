package bench

import (
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// fillWorkspace writes 300 MB in 300 files.
const fillWorkspace = "for i in $(seq 300); do head -c 1000000 /dev/urandom > /workspace/$i; done"

func benchSnapshots(b *testing.B) {
	const rounds, forks = 3, 16
	sup := harness.StartSupervisor(b, harness.Options{})
	inVolume := sup.Create(b, harness.Debian, proto.Spec{})
	inContainer := sup.Create(b, harness.Debian, proto.Spec{Storage: proto.StorageEphemeral})
	// Each trial first changes a file, since the engine keeps no second copy of a layer that it has.
	taking := func(box *harness.Sandbox, take func(name string), drop func(name string)) trial {
		return func() time.Duration {
			name := harness.Name("taken")
			box.Sh(b, "echo "+name+" > /workspace/mark; sync")
			defer drop(name)
			return timed(func() { take(name) })
		}
	}
	dropImage := func(name string) { sup.Docker(b, "rmi", name) }
	dropSnapshot := func(name string) { harness.Must(sup.Client.DeleteSnapshot(harness.Context(b), name))(b) }
	snapshotOf := func(box *harness.Sandbox) func(string) {
		return func(name string) { harness.Must(box.Snapshot(harness.Context(b), name))(b) }
	}
	inVolume.Sh(b, fillWorkspace)
	inContainer.Sh(b, fillWorkspace)
	container := inContainer.Container(b)
	t := race(rounds,
		taking(inContainer, func(name string) { sup.Docker(b, "commit", container, name) }, dropImage),
		taking(inContainer, func(name string) { harness.Must(inContainer.Commit(harness.Context(b), name))(b) }, dropImage),
		taking(inContainer, snapshotOf(inContainer), dropSnapshot),
		taking(inVolume, snapshotOf(inVolume), dropSnapshot))
	ratio("`commit` of 300 MB, against `docker commit`", t[1], t[0], 1.5)
	ratio("`snapshot create` of a 300 MB ephemeral workspace, against the same", t[2], t[0], 1.5)
	ratio("`snapshot create` of a 300 MB persistent workspace, against the same", t[3], t[0], 1.5)

	// creating is the trial that makes sandboxes side by side, and then deletes them.
	creating := func(count int, spec proto.Spec) trial {
		return func() time.Duration {
			names := make([]string, count)
			defer deleteAll(b, sup, names)
			return timed(func() {
				var creates sync.WaitGroup
				for i := range names {
					named := spec
					named.Name = harness.Name("box")
					names[i] = named.Name
					creates.Go(func() {
						if _, err := sup.Client.Create(harness.Context(b), named); err != nil {
							b.Error(err)
						}
					})
				}
				creates.Wait()
			})
		}
	}
	plain := proto.Spec{Image: sup.Image(b, harness.Debian), Network: proto.NetworkNone}
	snapshotOf(inVolume)("prepared")
	t = race(2*rounds+1, creating(1, plain), creating(1, proto.Spec{From: "prepared"}))
	ratio("`create --from` a snapshot with a 300 MB workspace, against a plain create", t[1], t[0], 1.3)

	t = race(rounds, taking(inVolume, snapshotOf(inVolume), dropSnapshot), creating(forks, plain), func() time.Duration {
		inVolume.Sh(b, "echo "+harness.Name("fork")+" > /workspace/mark; sync")
		names := make([]string, forks)
		defer deleteAll(b, sup, names)
		return timed(func() {
			for i, fork := range harness.Must(inVolume.Fork(harness.Context(b), proto.ForkRequest{Count: forks}))(b) {
				names[i] = fork.Name
			}
		})
	})
	ratio("`fork --count 16`, against one snapshot plus 16 parallel creates", t[2], t[0]+t[1], 1.1)
}

func deleteAll(b *testing.B, sup *harness.Supervisor, names []string) {
	for _, name := range names {
		harness.Must(sup.Client.Sandbox(name).Delete(harness.Context(b)))(b)
	}
}
