package bench

import (
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/e2bsdk"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
)

func benchE2B(b *testing.B) {
	const rounds, calls = "7", "100"
	sdk := e2bsdk.Start(b, harness.Debian, "[defaults]\nnetwork = \"none\"\n")
	output := harness.Run(b, sdk.Script(b, "bench.mjs", rounds, calls))
	output.OK(b)
	t := harness.JSON[struct{ SDK, Native, Script time.Duration }](b, output)
	ratio("E2B's JS SDK: `echo hi`, p50, against the same `bash -l -c` by the native route from Node", t.SDK, t.Native, 1.5)
	ratio("the same, against native shell text, which reads no startup files", t.SDK, t.Script, noTarget)
}
