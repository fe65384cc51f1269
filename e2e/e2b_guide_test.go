package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/e2bsdk"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
)

// The Python tests run the other guides.
func TestE2BGuide(t *testing.T) {
	t.Parallel()
	page := harness.Must(os.ReadFile("../docs/guides/e2b.md"))(t)
	block := func(language string) string {
		return string(regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(page)[1])
	}
	sdk := e2bsdk.Start(t, harness.SWEBench, "")
	node := sdk.Script(t, "guide.mjs")
	program := strings.ReplaceAll(block("js"), "swe-task", sdk.Image(t, harness.SWEBench))
	harness.Check(t, os.WriteFile(filepath.Join(node.Dir, "guide.mjs"), []byte(program), 0o600))
	if got, want := harness.Run(t, node).OK(t), block("text"); got != want {
		t.Errorf("it printed %q, want %q", got, want)
	}
	if report := sdk.Shell(t, block("sh")).OK(t); !strings.HasPrefix(report, "3 sandboxes. Infrastructure faults: 0") {
		t.Errorf("the report is:\n%s", report)
	}
}
