package render

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestDiagnosisPage(t *testing.T) {
	at := time.Date(2026, 3, 1, 14, 2, 11, 0, time.Local)
	diagnosis := &proto.Diagnosis{Summary: "box is running and healthy", Findings: []proto.Finding{{
		Cause: proto.CauseOOM, At: at, Summary: "The sandbox ran out of memory",
		Evidence: []string{"the kernel killed 1 process for lack of memory, at the sandbox's limit of 256 MiB, which is a long line"},
		Suspects: []proto.Suspect{{ID: "cmd-1", Command: "python train.py", Why: "used 250 MiB of 256 MiB"}},
		Next:     "bulkhead rebuild box --memory 512m --yes", Advice: "This doubles the limit.",
	}, {Cause: proto.CausePaused, At: at.Add(-time.Hour), Summary: "The sandbox was paused"}}}
	for second, memory := range []int64{8, 8, 64, 128, 256, 8} {
		diagnosis.Samples = append(diagnosis.Samples, proto.Sample{
			Time: at.Add(time.Duration(second-4) * time.Second), Memory: memory << 20, MemoryLimit: 256 << 20, PIDs: 9, PIDLimit: 64,
		})
	}
	page := &diagnosisPage{width: 80, now: at.Add(5 * time.Minute)}
	page.write(diagnosis, false)
	want := `oom: The sandbox ran out of memory
At 2026-03-01 14:02:11, 5m ago. Now box is running and healthy.

Evidence
  - the kernel killed 1 process for lack of memory, at the sandbox's limit of
    256 MiB, which is a long line

Suspects (inference, not fact)
  1. python train.py  cmd-1
     used 250 MiB of 256 MiB

  memory  ▁▁▁▁▁▁▁▁▁▁▁▁▃▃▃▃▃▃▃▅▅▅▅▅▅██████▁  peak 256 MiB / 256 MiB
  pids    ▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂  peak 9 / 64
          ─────────────────────────^──────  4s before, 1s after

Next
  bulkhead rebuild box --memory 512m --yes
  This doubles the limit.

Earlier (1 in all; see them with --all, or one with --at)
  2026-03-01 13:02:11  paused             The sandbox was paused
`
	if diff := cmp.Diff(want, page.String()); diff != "" {
		t.Error(diff)
	}
}
