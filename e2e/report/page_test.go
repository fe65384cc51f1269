package report

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/bulkhead-sandbox/bulkhead/e2e/clone"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const names = "all('#rows tbody button').map((b) => b.textContent)"

func checkPages(t *testing.T, sup *harness.Supervisor, report *proto.Report) {
	b := startBrowser(t)
	b.open(sup, "report", "report", "--label", "run=night")
	b.expect(names+".length", report.Totals.Sandboxes)
	b.expect("all('.lane').length", 1+len(report.Causes))
	b.lookAt("report")

	// All of this is by keyboard.
	b.activate(".totals .infrastructure")
	b.expect(names+".length", report.Totals.Infrastructure)
	b.press("DOCKER")
	b.activate("#rows th button")
	b.expect(names, "docker-kill,docker-rm,docker-stop")
	b.press("\r")
	b.expect(names, "docker-stop,docker-rm,docker-kill")
	b.activate("[data-show='workload timed_out']")
	b.activate("#rows th button")
	b.expect(names, "hostile,times-out")
	b.value("all('#rows tbody button')[1].focus()")
	b.press(kb.ArrowUp + "\r")
	b.expect("text('dialog[open] .entries .workload code').includes('</script><script>window.owned=1</script>')", true)
	b.lookAt("dialog")
	b.press(kb.Escape)
	b.expect("[all('dialog[open]').length, document.activeElement.textContent]", "0,hostile")
	b.activate(".totals .none")
	b.activate("#rows tbody button")
	b.expect("text('dialog[open] .next').startsWith('bulkhead diagnose ' + all('#rows tbody tr')[0].dataset.id)", true)
	b.press(kb.Escape + "/")
	b.expect("document.activeElement.id", "search")
	b.press("no such text")
	b.expect("text('#count')", "No sandbox matches")

	b.do(chromedp.EmulateViewport(420, 900), chromedp.Reload())
	b.lookAt("narrow")
	b.do(chromedp.EmulateViewport(1280, 900))

	b.open(sup, "hostile", "diagnose", "hostile")
	b.lookAt("hostile")
	b.open(sup, "sandbox", "diagnose", "oom")
	b.expect("[all('.chart .line').length, all('.commands rect').length, all('.commands rect.workload').length, all('.events circle').length > 0]", "4,4,1,true")
	b.expect("text('.next').startsWith('bulkhead history ')", true)
	b.lookAt("sandbox")

	// The policy holds even if markup did get in, and the browser's complaints do reach this test.
	b.value(`document.body.insertAdjacentHTML("beforeend", "<img src=absent.png onerror='window.owned=1'>")`)
	harness.Eventually(t, "the policy's refusal", func() error {
		if b.value("all('img')[0].complete") != "true" || len(b.takeComplaints()) == 0 {
			return errors.New("there has been none")
		}
		return nil
	})
	b.expect("window.owned", "undefined")
}

// night spreads copies of the episodes over the eight hours before them. Most have no fault, and the kills come in two bursts.
func night(report *proto.Report, n int) (copies []clone.Copy) {
	random := rand.New(rand.NewPCG(1, 2))
	for len(copies) < n {
		row := report.Sandboxes[random.IntN(len(report.Sandboxes))]
		earlier := time.Duration(random.Int64N(int64(8 * time.Hour)))
		keepOneIn := map[proto.Fault]int{proto.FaultNone: 1, proto.FaultWorkload: 12, proto.FaultInfrastructure: 200}[row.Fault]
		if row.Cause == proto.CauseKilledExternally {
			keepOneIn, earlier = 25, []time.Duration{130 * time.Minute, 130 * time.Minute, 340 * time.Minute}[random.IntN(3)]
		}
		if row.Name != "hostile" && random.IntN(keepOneIn) == 0 {
			copies = append(copies, clone.Copy{Of: row.ID, Earlier: time.Second + earlier})
		}
	}
	return copies
}

func checkLargePage(t *testing.T, sup *harness.Supervisor, report *proto.Report) {
	sup.Stop(t)
	clone.Sandboxes(t, sup, night(report, 10_000-len(report.Sandboxes)), 0)
	sup.Start(t)

	b := startBrowser(t)
	b.open(sup, "night", "report", "--label", "run=night")
	b.expect("[all('#rows tbody tr').length, text('#count')]", "50,1–50 of 10,000")
	b.lookAt("night")
	b.activate("#next")
	b.expect("text('#count')", "51–100 of 10,000")
	b.activate("#rows th button")
	b.activate("#search")
	b.press("rollout-99")
	b.expect(names+".slice(0, 3)", "rollout-99,rollout-990,rollout-991")
	b.activate("[data-show^='incident-']")
	b.expect("text('#count').split(' of ')[1] === all('[data-show^=incident-]')[0].closest('tr').querySelector('b').textContent", true)

	// With no script, as in some viewers of attachments, every row is there to read.
	harness.Must(chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}))(t)
	b.open(sup, "no-script", "report", "--label", "run=night", "--since", "10m")
	b.expect("all('#rows tbody tr').length > 50 && all('#rows tbody tr').every((row) => row.offsetHeight > 0)", true)
}
