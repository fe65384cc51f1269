package report

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/diagnose"
)

const mib = 1 << 20

func second(n int) time.Time { return time.Date(2026, 3, 1, 22, 0, n, 0, time.UTC) }

// episode lives for the 100 seconds up to its fault.
func episode(id string, fault proto.Fault, cause proto.Cause, at int) proto.ReportRow {
	return proto.ReportRow{ID: id, Image: "task", Fault: fault, Cause: cause, At: second(at), CreatedAt: second(at - 100), DeletedAt: second(at + 1)}
}

func expect[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestOnlyInfrastructureFaultsThatComeTogetherAreAnIncident(t *testing.T) {
	const infrastructure = proto.FaultInfrastructure
	r := Build([]proto.ReportRow{
		episode("alone", infrastructure, proto.CauseExpired, 0),
		episode("third", infrastructure, proto.CauseStartFailed, 1060),
		episode("first", infrastructure, proto.CauseEngineRestart, 1000),
		episode("second", infrastructure, proto.CauseEngineRestart, 1030),
		episode("bridge", proto.FaultWorkload, proto.CauseOOM, 1075),
		episode("late", infrastructure, proto.CauseKilledExternally, 1091),
		episode("unborn", proto.FaultNone, "", 1161),
	}, second(2000))
	expect(t, r.Incidents, []proto.Incident{{Number: 1, From: second(1000), To: second(1060), Sandboxes: 3, Existing: 5, Causes: []proto.CauseCount{
		{Fault: infrastructure, Cause: proto.CauseEngineRestart, Sandboxes: 2}, {Fault: infrastructure, Cause: proto.CauseStartFailed, Sandboxes: 1},
	}}})
	for _, row := range r.Sandboxes {
		if inIncident := slices.Contains([]string{"first", "second", "third"}, row.ID); inIncident != (row.Incident == 1) {
			t.Errorf("%s has the incident %d", row.ID, row.Incident)
		}
	}
	expect(t, r.Totals, proto.ReportTotals{Sandboxes: 7, None: 1, Workload: 1, Infrastructure: 5})
	expect(t, human.Causes(r.Causes), "2 engine_restart, 1 expired, 1 killed_externally, 1 start_failed, 1 oom")
	expect(t, Examples(&r, 6), []string{"second", "alone", "late", "third", "bridge", "first"})
}

func TestTheWorstImagesAndCommands(t *testing.T) {
	var rows []proto.ReportRow
	add := func(n int, image, command string, fault proto.Fault, cause proto.Cause) {
		for range n {
			rows = append(rows, proto.ReportRow{Image: image, Command: command, Fault: fault, Cause: cause})
		}
	}
	add(9, "clean", "", proto.FaultNone, "")
	add(9, "common", "", proto.FaultNone, "")
	add(2, "common", "make  -j", proto.FaultWorkload, proto.CauseOOM)
	add(2, "rare", "make -j\n", proto.FaultWorkload, proto.CausePIDLimit)
	add(5, "unlucky", "pytest", proto.FaultInfrastructure, proto.CauseHostReboot)
	r := Build(rows, second(0))
	var images []string
	for _, image := range r.Images {
		images = append(images, image.Image)
	}
	expect(t, images, []string{"unlucky", "rare", "common"})
	if len(r.Commands) != 1 || r.Commands[0].Command != "make -j" || human.Causes(r.Commands[0].Causes) != "2 oom, 2 pid_limit" {
		t.Errorf("want only the command that is to blame, got %+v", r.Commands)
	}
}

func TestEnoughCoversOnlyThoseThatNeverRanOut(t *testing.T) {
	box := proto.Sandbox{Resources: proto.SandboxResources{Limits: proto.Limits{Memory: 2048 * mib}}}
	none := diagnose.Verdict{Fault: proto.FaultNone}
	rows := []proto.ReportRow{
		Row(&box, diagnose.Verdict{Fault: proto.FaultWorkload, Cause: proto.CauseOOM}, Use{Peak: proto.PeakUse{Memory: 2000 * mib}}),
		Row(&box, none, Use{}), // never measured
	}
	for n := range int64(200) {
		// The disk that was sampled is the host's.
		rows = append(rows, Row(&box, none, Use{Peak: proto.PeakUse{Memory: (n + 1) * 2 * mib, Disk: 1 << 40}, DiskSize: 2 << 40}))
	}
	expect(t, Build(rows, second(0)).Limits, []proto.ReportLimit{
		{Resource: proto.LimitMemory, Measured: 200, Median: 200 * mib, P99: 396 * mib, Peak: 400 * mib, Enough: 512 * mib, RanOut: 1, RanOutAt: 2048 * mib},
	})
}

func TestAReportCoversWhatExistedInItsPeriod(t *testing.T) {
	q := proto.ReportQuery{Since: second(10), Until: second(20)}
	for _, c := range []struct {
		state            proto.State
		created, changed int
		want             bool
	}{
		{proto.StateDeleted, 0, 9, false}, {proto.StateDeleted, 0, 10, true}, {proto.StateStopped, 0, 9, true},
		{proto.StateDeleted, 20, 30, true}, {proto.StateRunning, 21, 30, false},
	} {
		if got := Covers(q, &proto.Sandbox{State: c.state, CreatedAt: second(c.created), ChangedAt: second(c.changed)}); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestReplaysAndWaitingMembersAreInNoReport(t *testing.T) {
	covered := func(box proto.Sandbox) bool { return Covers(proto.ReportQuery{}, &box) }
	if covered(proto.Sandbox{Spec: proto.Spec{ReplayOf: "box"}}) || covered(proto.Sandbox{Pool: &proto.Membership{}}) {
		t.Error("a replay or a waiting member is covered")
	}
	if !covered(proto.Sandbox{Pool: &proto.Membership{TakenAt: second(0)}}) {
		t.Error("a member that was taken is left out")
	}
}

func csvOf(t *testing.T, rows ...proto.ReportRow) (text string, lines [][]string) {
	t.Helper()
	var out strings.Builder
	if err := WriteCSV(&out, rows); err != nil {
		t.Fatal(err)
	}
	lines, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return out.String(), lines
}

func TestNoCellIsAFormula(t *testing.T) {
	for _, hostile := range []string{"=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a\n=1", "a;=1", `a;"=1`, "a;=1;=2", `"=1"`, "＝1", "\u200b=1"} {
		text, lines := csvOf(t, proto.ReportRow{Command: hostile, Image: hostile, Labels: map[string]string{hostile: hostile}})
		// A spreadsheet may split at semicolons or tabs, and then pays no heed to the quotes.
		cells := slices.Concat(lines[0], lines[1], strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(";\t\r\n", r) }))
		for _, cell := range cells {
			if strings.IndexAny(strings.TrimLeft(cell, " \"\u200b"), "=+-@＝") == 0 {
				t.Errorf("%q gives the cell %q", hostile, cell)
			}
		}
	}
	const plain = `grep -c "a,b" é; make -j4 A=1`
	_, lines := csvOf(t, proto.ReportRow{Command: plain})
	expect(t, lines[1][slices.Index(lines[0], "command")], plain)
}

func TestRareLabelsShareAColumn(t *testing.T) {
	var rows []proto.ReportRow
	for i := range maxLabelColumns {
		rows = append(rows, proto.ReportRow{Labels: map[string]string{"run": "42", fmt.Sprintf("k%02d", i): "v"}})
	}
	_, lines := csvOf(t, rows...)
	end := func(line []string) []string { return line[len(line)-3:] }
	expect(t, end(lines[0]), []string{"label.k30", "label.run", "other_labels"})
	expect(t, end(lines[maxLabelColumns]), []string{"", "42", "k31=v"})
}
