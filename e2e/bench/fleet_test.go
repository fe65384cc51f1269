package bench

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	docker "github.com/moby/moby/client"
	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-sandbox/bulkhead/e2e/footprint"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var fleetSize = flag.Int("fleet", 500, "how many sandboxes to hold at once")

const (
	// settleTime lets the close watch that follows a create end. idleWindow holds all that an idle sandbox does at intervals.
	settleTime, idleWindow = 20 * time.Second, 2 * time.Minute
	// width is how many containers are made, or started by Docker alone, at once.
	width = 16
)

// A fleet is all the sandboxes of a host.
type fleet struct {
	host *harness.Host
	sup  *harness.Supervisor
	size int
	// first is the one that is called.
	first *harness.Sandbox
}

func benchFleet(b *testing.B) {
	host := harness.StartHost(b)
	f := &fleet{host: host, sup: harness.StartSupervisor(b, harness.Options{Host: host})}
	f.first, f.size = f.sup.Create(b, floorImage(b), proto.Spec{Name: "box0"}), 1
	few, many := *fleetSize/10, *fleetSize
	f.grow(b, few)
	small := f.measure(b)
	f.grow(b, many)
	large := f.measure(b)

	size(fmt.Sprint(many, " idle sandboxes: supervisor RSS"), large.resident, 100<<20)
	row(fmt.Sprint(many, " idle sandboxes: CPU of supervisor and agents"), fmt.Sprintf("%.1f%% of a core", large.cpu), "", "", "at most 4%", large.cpu <= 4)
	row(fmt.Sprint(many, " idle sandboxes: CPU of Docker's shims"), fmt.Sprintf("%.1f%% of a core", large.shimCPU), "", "", "", true)
	scale := fmt.Sprint(many, " sandboxes against ", few)
	grown := float64(large.resident) / float64(small.resident)
	row("Supervisor RSS, "+scale, human.Size(large.resident), human.Size(small.resident), fmt.Sprintf("%.2f x", grown), "at most 10 x", grown <= 10)
	row("Idle CPU, "+scale, fmt.Sprintf("%.1f%%", large.cpu), fmt.Sprintf("%.1f%%", small.cpu), fmt.Sprintf("%.2f x", large.cpu/small.cpu), "at most 10 x", large.cpu <= 10*small.cpu)
	// The two sizes are measured minutes apart, and the kernel and the engine slow down too, so each has its own baseline.
	slowed := large.overFloor() / small.overFloor()
	row("`exec` over the floor, "+scale, fmt.Sprintf("%.2f x", large.overFloor()), fmt.Sprintf("%.2f x", small.overFloor()),
		fmt.Sprintf("%.2f x", slowed), fmt.Sprintf("at most %g x", flat), slowed <= flat)
	ratio("`ls`, "+scale, large.list, small.list, 10)
	ratio("`status`, "+scale, large.status, small.status, flat)
	ratio(fmt.Sprint("Create among ", many, " sandboxes, against `docker run -d`"), large.create, large.dockerRun, 1.2)

	f.reboot(b)
	recovery := timed(func() {
		f.sup.Start(b)
		f.awaitRunning(b)
	})
	for _, box := range harness.Must(f.sup.Client.Sandboxes(b.Context(), proto.SandboxQuery{}))(b) {
		if box.Restarts != 1 {
			b.Errorf("%s was restarted %d times", box.Name, box.Restarts)
		}
	}
	ratio(fmt.Sprint(many, " sandboxes back after a reboot, against Docker starting them in parallel"), recovery, f.startByDocker(b), 1.5)
}

func (f *fleet) grow(b *testing.B, to int) {
	image := f.sup.Image(b, harness.Busybox)
	var creating errgroup.Group
	creating.SetLimit(width)
	for ; f.size < to; f.size++ {
		spec := proto.Spec{Name: fmt.Sprint("box", f.size), Image: image, Network: proto.NetworkNone}
		creating.Go(func() error {
			_, err := f.sup.Client.Create(b.Context(), spec)
			return err
		})
	}
	harness.Check(b, creating.Wait())
}

type cost struct {
	resident                  int64
	cpu, shimCPU              float64
	exec, floor, list, status time.Duration
	create, dockerRun         time.Duration
}

func (c cost) overFloor() float64 { return c.exec.Seconds() / c.floor.Seconds() }

func (f *fleet) measure(b *testing.B) cost {
	pids := f.processes(b)
	shims := parents(b, pids[1:])
	time.Sleep(settleTime)
	ourShare, shimShare := watchCPU(b, pids), watchCPU(b, shims)
	time.Sleep(idleWindow) // the window is the measurement
	c := cost{cpu: ourShare(), shimCPU: shimShare()}
	c.resident = harness.Must(footprint.Of(pids[0]))(b).Resident
	api := supervisorAt(f.sup)
	spec := proto.Spec{Name: "extra", Image: f.sup.Image(b, harness.Busybox), Network: proto.NetworkNone}
	t := race(rounds,
		p50(50, api.caller(b, "POST /v1/sandboxes/box0/exec", execTrue, succeeded)),
		floor(b, f.first.Commands, 1, 50, "/bin/true"),
		p50(10, api.caller(b, "GET /v1/sandboxes", "", "box0")),
		p50(50, api.caller(b, "GET /v1/sandboxes/box0", "", "box0")),
		func() time.Duration {
			took := timed(func() { harness.Must(f.sup.Client.Create(b.Context(), spec))(b) })
			harness.Must(f.sup.Client.Sandbox(spec.Name).Delete(b.Context()))(b)
			return took
		},
		func() time.Duration {
			defer f.host.Docker(b, "rm", "--force", "plain")
			return timed(func() { f.host.Docker(b, plainRun("plain", spec.Image)...) })
		})
	c.exec, c.floor, c.list, c.status, c.create, c.dockerRun = t[0], t[1], t[2], t[3], t[4], t[5]
	return c
}

// processes returns the supervisor's pid, then its agents', as this machine numbers them.
func (f *fleet) processes(b *testing.B) []int {
	pids := []int{f.sup.Process.PID()}
	for _, process := range harness.Must(procfs.AllProcs())(b) {
		mounts, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", process.PID))
		if name, _ := process.Comm(); name == "bulkhead-agent" && strings.Contains(string(mounts), f.sup.Namespace) {
			pids = append(pids, process.PID)
		}
	}
	if len(pids) != 1+f.size {
		b.Fatalf("found %d agents of %d", len(pids)-1, f.size)
	}
	return pids
}

// parents returns the parent of each process. An agent's is the shim of its container.
func parents(b *testing.B, pids []int) (found []int) {
	for _, pid := range pids {
		found = append(found, harness.Must(harness.Must(procfs.NewProc(pid))(b).Stat())(b).PPID)
	}
	return found
}

// watchCPU returns a function that gives the percentage of a core that the processes have used since this call.
func watchCPU(b *testing.B, pids []int) func() float64 {
	used := func() (total time.Duration) {
		for _, pid := range pids {
			total += harness.Must(footprint.Of(pid))(b).CPU
		}
		return total
	}
	before, began := used(), time.Now()
	return func() float64 { return 100 * (used() - before).Seconds() / time.Since(began).Seconds() }
}

// reboot returns with the engine up and no supervisor.
func (f *fleet) reboot(b *testing.B) {
	f.host.Kill(b)
	f.host.Boot(b)
}

func (f *fleet) awaitRunning(b *testing.B) {
	for i := range f.size {
		box := f.sup.Client.Sandbox(fmt.Sprint("box", i))
		for ctx := harness.Context(b); harness.Must(box.Status(ctx))(b).State != proto.StateRunning; {
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// startByDocker reboots again, and times Docker alone on the same containers.
func (f *fleet) startByDocker(b *testing.B) time.Duration {
	names := strings.Fields(f.host.Docker(b, "ps", "--all", "--quiet"))
	// A container does not start without the directory that its supervisor would make.
	f.host.Sh(b, "cp -a "+f.sup.RunDir+" /var/lib/run-dir")
	f.reboot(b)
	f.host.Sh(b, "mkdir -p "+f.sup.RunDir+" && cp -a /var/lib/run-dir/. "+f.sup.RunDir)
	return timed(func() {
		var starting errgroup.Group
		starting.SetLimit(width)
		for _, name := range names {
			starting.Go(func() error {
				_, err := f.host.Raw.API.ContainerStart(b.Context(), name, docker.ContainerStartOptions{})
				return err
			})
		}
		harness.Check(b, starting.Wait())
	})
}
