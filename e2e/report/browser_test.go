package report

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
)

var screenshots = flag.String("screenshots", "", "keep the pages and their screenshots in this `directory`")

// A browser is one tab of headless Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu sync.Mutex
	// complaints are requests for anything but the page itself, errors of scripts, and what the policy refused.
	complaints []string
}

func startBrowser(t *testing.T) *browser {
	harness.Check(t, harness.Rig().Need("chromium", "chromium"))
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(harness.Must(exec.LookPath("chromium"))(t)), chromedp.UserDataDir(harness.Dir(t)), chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium does not start as root with its sandbox.
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"),
		chromedp.Flag("hide-scrollbars", true), chromedp.StartTimeout(harness.WaitLimit), chromedp.WSURLReadTimeout(harness.WaitLimit))
	ctx, cancel := context.WithTimeout(context.Background(), 3*harness.WaitLimit)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := &browser{t: t, ctx: ctx}
	b.do(chromedp.EmulateViewport(1280, 900))
	harness.Check(t, chromedp.Listen(ctx, b.notice))
	return b
}

func (b *browser) notice(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch event := event.(type) {
	case *network.EventRequestWillBeSent:
		if url := event.Request.URL; url != event.DocumentURL && !strings.HasPrefix(url, "data:") {
			b.complaints = append(b.complaints, "a request for "+url)
		}
	case *runtime.EventExceptionThrown:
		b.complaints = append(b.complaints, fmt.Sprintf("%+v", event.ExceptionDetails.Exception))
	case *log.EventEntryAdded:
		b.complaints = append(b.complaints, event.Entry.Text)
	}
}

func (b *browser) takeComplaints() (complaints []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	complaints, b.complaints = b.complaints, nil
	return complaints
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	harness.Check(b.t, chromedp.Do(b.ctx, steps...))
}

// open has the CLI write a page, and loads that file.
func (b *browser) open(sup *harness.Supervisor, name string, args ...string) {
	b.t.Helper()
	dir := *screenshots
	if dir == "" {
		dir = b.t.TempDir()
	}
	path := harness.Must(filepath.Abs(filepath.Join(dir, name+".html")))(b.t)
	sup.CLI(b.t, append(args, "--html", path)...).OK(b.t)
	b.do(chromedp.Navigate("file://" + path))
}

// value is that of a JavaScript expression, as text. In it, all(selector) lists elements and text(selector) is the first one's.
func (b *browser) value(expression string) string {
	b.t.Helper()
	const helpers = "const all = (s) => [...document.querySelectorAll(s)], text = (s) => all(s)[0]?.textContent;"
	return harness.Must(chromedp.Run(b.ctx, chromedp.Evaluate[string]("{"+helpers+"String("+expression+")}")))(b.t)
}

func (b *browser) expect(expression string, want any) {
	b.t.Helper()
	if got := b.value(expression); got != fmt.Sprint(want) {
		b.t.Errorf("%s is %q, want %v", expression, got, want)
	}
}

func (b *browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// activate presses Enter on an element.
func (b *browser) activate(selector string) {
	b.t.Helper()
	b.value(fmt.Sprintf("all(%q)[0].focus()", selector))
	b.press("\r")
}

// lookAt checks the page in both colour schemes, and that it has had no complaint so far.
func (b *browser) lookAt(name string) {
	b.t.Helper()
	for _, scheme := range []string{"dark", "light"} {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
		harness.Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}))(b.t)
		b.expect("("+luminance+"window.luminance(getComputedStyle(document.body).backgroundColor) < 0.5)", scheme == "dark")
		b.expect(lowContrast, "")
		if *screenshots != "" {
			picture := harness.Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))(b.t)
			harness.Check(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o600))
		}
	}
	b.expect("document.documentElement.scrollWidth <= innerWidth", true)
	b.expect("window.owned ?? all('img').length", 0)
	if complaints := b.takeComplaints(); len(complaints) > 0 {
		b.t.Errorf("%s: %q", name, complaints)
	}
}

// luminance defines WCAG's relative luminance of a computed colour, for the expression that follows it.
const luminance = `window.luminance = (colour) => colour.match(/[\d.]+/g).slice(0, 3).map((n) => colour.startsWith("rgb") ? n / 255 : +n)
	.map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4).reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0), `

// lowContrast is the start of each text that is shown with less than WCAG's contrast of 4.5.
const lowContrast = `all("body *").filter((e) => e.offsetParent && [...e.childNodes].some((n) => n.nodeType === Node.TEXT_NODE && n.data.trim())).filter((e) => {
	let behind = e;
	while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
	const pair = [getComputedStyle(e).color, getComputedStyle(behind).backgroundColor].map((colour) => window.luminance(colour) + 0.05);
	return Math.max(...pair) / Math.min(...pair) < 4.5;
}).map((e) => e.textContent.slice(0, 20))`
