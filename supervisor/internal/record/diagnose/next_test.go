package diagnose

import (
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestNextIsTheLeastDestructiveStep(t *testing.T) {
	damage := func(s *story) {
		s.run("rm /bin/make")
		s.end(s.begin("make"), notStarted(proto.CodeProgramNotFound))
	}
	fullShm := func(s *story) {
		s.report(proto.EventLimitHit, proto.LimitDisk)
		s.lastReport().Path = "/dev/shm"
	}
	storm := func(s *story, id string) {
		s.report(proto.EventLimitHit, proto.LimitPIDs, proto.Holder{CommandID: id, Amount: 55})
	}
	for want, tell := range map[string]func(*story){
		"bulkhead rebuild box --keep /testbed --yes":                          damage,
		"bulkhead rebuild box --yes":                                          func(s *story) { s.Sandbox.Spec.Workspace = "/testbed"; damage(s) },
		"bulkhead rebuild box --memory 512m --shm 256m --keep /testbed --yes": fullShm,
		"bulkhead rebuild box --shm 256m --keep /testbed --yes":               func(s *story) { s.Sandbox.Resources.Memory = 2048 * mib; fullShm(s) },
		"bulkhead update box --pids 128":                                      func(s *story) { storm(s, s.begin("storm")) },
		"bulkhead kill box cmd-1": func(s *story) {
			id := s.begin("storm")
			storm(s, id)
			s.update(proto.Limits{PIDs: 128})
			storm(s, id)
		},
		"bulkhead status box":                                     func(s *story) { s.hog("train"); s.update(proto.Limits{Memory: 512 * mib}) },
		"bulkhead update box --cpus 1":                            func(s *story) { s.Sandbox.Resources.CPUs = 0.05; s.degrade(proto.ReasonCPUStarved) },
		"bulkhead update box --memory 512m && bulkhead start box": func(s *story) { s.become(proto.StateCrashed, proto.ReasonOOM) },
		"bulkhead update box --disk 32m": func(s *story) {
			s.Sandbox.Resources.Disk, s.Sandbox.Resources.DiskEnforcement = 16*mib, proto.DiskSoft
			s.report(proto.EventLimitHit, proto.LimitDisk)
		},
		"bulkhead top": func(s *story) { s.crash(proto.ReasonHostOOM, proto.Exit{Code: 137, OOM: true}) },
	} {
		s := newStory()
		s.Sandbox.WorkDir = "/testbed"
		tell(s)
		if got := Diagnose(&s.Record).Findings[0]; got.Next != want {
			t.Errorf("next is %q, want %q\n%+v", got.Next, want, got)
		}
	}
}

func TestManyWorkersPointToTheCPUOptIn(t *testing.T) {
	for name, c := range map[string]struct {
		sizes           []int64
		optedIn, wanted bool
	}{
		"four alike":           {sizes: []int64{60, 60, 60, 60}, wanted: true},
		"one and its helpers":  {sizes: []int64{240, 3, 3, 3}},
		"four, already told":   {sizes: []int64{60, 60, 60, 60}, optedIn: true},
		"as many as the cores": {sizes: []int64{120, 120}},
	} {
		s := newStory()
		s.Sandbox.Resources.CPUs, s.Sandbox.Spec.CPUEnv = 2, c.optedIn
		id := s.begin("make")
		s.report(proto.EventLimitHit, proto.LimitMemory, proto.Holder{CommandID: id, Amount: 240 * mib})
		for size := range slices.Values(c.sizes) {
			s.lastReport().Top = append(s.lastReport().Top, proto.Process{CommandID: id, Memory: size * mib})
		}
		if advice := Diagnose(&s.Record).Findings[0].Advice; strings.Contains(advice, "--cpu-env") != c.wanted {
			t.Errorf("%s: %s", name, advice)
		}
	}
}
