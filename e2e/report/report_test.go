// Package report plays many kinds of episode, and checks the report on them: as data, and as pages in Chromium.
package report

import (
	"cmp"
	"encoding/csv"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestMain(m *testing.M) { harness.Main(m) }

// play runs the episodes all at once, labelled run=night. One with no script is a create that must fail.
func play(t *testing.T, sup *harness.Supervisor, episodes []episode) {
	image := sup.Image(t, harness.Busybox)
	var all sync.WaitGroup
	for _, e := range episodes {
		all.Go(func() {
			t.Run(e.name, func(t *testing.T) {
				spec := e.spec
				spec.Name, spec.Image, spec.Network, spec.Env = e.name, cmp.Or(spec.Image, image), proto.NetworkNone, map[string]string{"TOKEN": secret}
				spec.Limits.Memory, spec.Labels = cmp.Or(spec.Limits.Memory, 64*mib), map[string]string{"run": "night"}
				maps.Copy(spec.Labels, e.spec.Labels)
				if _, err := sup.Client.Create(harness.Context(t), spec); (err != nil) != (e.play == nil) {
					t.Fatalf("the create gave %v", err)
				}
				if e.play != nil {
					e.play(t, sup.Sandbox(t, e.name))
				}
			})
		})
	}
	all.Wait()
}

func rowNamed(t *testing.T, report *proto.Report, name string) proto.ReportRow {
	t.Helper()
	i := slices.IndexFunc(report.Sandboxes, func(row proto.ReportRow) bool { return row.Name == name })
	if i < 0 {
		t.Fatalf("the report lacks %s", name)
	}
	return report.Sandboxes[i]
}

func TestTheMorningAfter(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	episodes := slices.Concat(blamelessEpisodes(), workloadEpisodes(), infrastructureEpisodes(sup))
	sup.Create(t, harness.Busybox, proto.Spec{Name: "bystander", Labels: map[string]string{"run": "other"}})
	play(t, sup, episodes)
	sup.CLI(t, "replay", "times-out") // Its sandbox has the run's label and a fault of its own, and must not count.
	sup.CLI(t, "rm", "--yes", "--label", "run=night").OK(t)
	sup.Restart(t)

	report := harness.JSON[*proto.Report](t, sup.CLI(t, "report", "--label", "run=night", "-o", "json"))
	counts := map[proto.Fault]int{}
	for _, e := range episodes {
		row := rowNamed(t, report, e.name)
		counts[row.Fault]++
		if got := strings.TrimSpace(string(row.Fault) + " " + string(row.Cause)); got != e.want || !strings.Contains(row.Command, e.command) || row.DeletedAt.IsZero() {
			t.Errorf("%s: want %q and the command %q, got %+v\n%s", e.name, e.want, e.command, row, sup.CLI(t, "diagnose", "--all", row.ID).Stdout)
		}
	}
	want := proto.ReportTotals{Sandboxes: len(episodes), None: counts[proto.FaultNone], Workload: counts[proto.FaultWorkload], Infrastructure: counts[proto.FaultInfrastructure]}
	if report.Totals != want {
		t.Errorf("the totals are %+v, want %+v", report.Totals, want)
	}

	t.Run("peaks", func(t *testing.T) { checkPeaks(t, report) })
	t.Run("formats", func(t *testing.T) { checkFormats(t, sup, len(episodes)) })
	t.Run("filters", func(t *testing.T) { checkFilters(t, sup, len(episodes)) })
	t.Run("pages", func(t *testing.T) { checkPages(t, sup, report) })
	t.Run("10000 rows", func(t *testing.T) { checkLargePage(t, sup, report) })
}

func checkPeaks(t *testing.T, report *proto.Report) {
	if row := rowNamed(t, report, "uses-much-memory"); row.Peak.Memory < 40*mib || row.Peak.Disk != 0 || len(row.LimitsHit) > 0 {
		t.Errorf("a peak between two samples gives %+v", row)
	}
	if row := rowNamed(t, report, "oom-then-more-memory"); strings.Contains(row.Summary, "96") {
		t.Errorf("the summary has a limit that came later: %s", row.Summary)
	}
	if row := rowNamed(t, report, "fills-its-disk"); row.Peak.Disk < 8*mib || row.Peak.Disk > 200*mib {
		t.Errorf("a full disk gives %+v", row)
	}
	ranOut := map[proto.Limit]int{}
	for _, limit := range report.Limits {
		if ranOut[limit.Resource] = limit.RanOut; limit.Resource == proto.LimitMemory && limit.Enough < 50*mib {
			t.Errorf("memory has %+v", limit)
		}
	}
	if want := (map[proto.Limit]int{proto.LimitMemory: 4, proto.LimitPIDs: 1, proto.LimitDisk: 1}); !maps.Equal(ranOut, want) {
		t.Errorf("%v ran out, want %v", ranOut, want)
	}
}

func checkFormats(t *testing.T, sup *harness.Supervisor, episodes int) {
	report := func(flags ...string) string {
		out := sup.CLI(t, append([]string{"report", "-l", "run=night"}, flags...)...).OK(t)
		if strings.Contains(out, secret) || strings.ContainsAny(out, "\x1b\u202e") {
			t.Errorf("with %v the report has a secret or a control character", flags)
		}
		return out
	}
	report("-o", "json")
	report("--html", "-")
	text := report()
	t.Log("\n" + text)
	for _, want := range []string{"Infrastructure faults: 6 ", "WORST COMMANDS", "WOULD HAVE BEEN ENOUGH", "passes"} {
		if !strings.Contains(text, want) {
			t.Errorf("the text lacks %q", want)
		}
	}
	lines := harness.Must(csv.NewReader(strings.NewReader(report("--csv"))).ReadAll())(t)
	note := slices.Index(lines[0], "label.note")
	if len(lines) != 1+episodes || !slices.ContainsFunc(lines, func(line []string) bool { return strings.HasPrefix(line[note], "'=1+1") }) {
		t.Errorf("the CSV is %q", lines)
	}
	for _, mistake := range [][]string{{"--csv", "-o", "json"}, {"--html", "-", "--csv"}, {"--html", "--csv"}, {"--csv", "run.csv"}} {
		if out := sup.CLI(t, append([]string{"report"}, mistake...)...); out.Code != 2 || !strings.Contains(out.Stderr+out.Stdout, "hint") {
			t.Error(out)
		}
	}
}

func checkFilters(t *testing.T, sup *harness.Supervisor, episodes int) {
	for _, c := range []struct {
		q    proto.ReportQuery
		want int
	}{
		{proto.ReportQuery{}, episodes + 1},
		{proto.ReportQuery{Labels: []string{"run", "note"}}, 1},
		{proto.ReportQuery{Labels: []string{"run=never"}}, 0},
		{proto.ReportQuery{Since: time.Now()}, 1},
		{proto.ReportQuery{Until: time.Now().Add(-time.Hour)}, 0},
	} {
		if got := harness.Must(sup.Client.Report(harness.Context(t), c.q))(t); len(got.Sandboxes) != c.want {
			t.Errorf("%+v gives %d sandboxes, want %d", c.q, len(got.Sandboxes), c.want)
		}
	}
}

func TestARebootIsOneIncident(t *testing.T) {
	t.Parallel()
	host := harness.StartHost(t)
	sup := harness.StartSupervisor(t, harness.Options{Host: host})
	boxes := []*harness.Sandbox{sup.Create(t, harness.Busybox, proto.Spec{}), sup.Create(t, harness.Busybox, proto.Spec{})}
	detach(t, boxes[0], "sleep 600")
	host.Kill(t)
	host.Boot(t)
	sup.Start(t)
	for _, box := range boxes {
		awaitRestart(t, box)
	}
	sup.Create(t, harness.Busybox, proto.Spec{})

	report := harness.Must(sup.Client.Report(harness.Context(t), proto.ReportQuery{}))(t)
	want := []proto.CauseCount{{Fault: proto.FaultInfrastructure, Cause: proto.CauseHostReboot, Sandboxes: 2}}
	if len(report.Incidents) != 1 || !slices.Equal(report.Incidents[0].Causes, want) || report.Incidents[0].Existing != 2 || report.Totals.None != 1 {
		t.Errorf("got %+v", report)
	}
}
