package e2e

import (
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/e2bsdk"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestE2BCommandsAndFiles(t *testing.T) {
	t.Parallel()
	sdk := e2bsdk.Start(t, harness.Debian, "[defaults]\nnetwork = \"none\"\nmemory = \"128m\"\nshm = \"1m\"\n")
	first := harness.Run(t, sdk.Script(t, "inside.mjs"))
	first.OK(t)
	t.Log(first.Stderr)

	box := sdk.Client.Sandbox(harness.JSON[struct{ ID string }](t, first).ID)
	typed := 0
	for _, call := range harness.Must(box.History(harness.Context(t), proto.TimelineQuery{}))(t) {
		if call.Route == proto.RouteInput.Name && call.Upload != nil && call.Upload.Size == int64(len("stty size; exit # typed-password\n")) {
			if typed++; call.Upload.Kept {
				t.Errorf("history keeps what was typed at a terminal: %+v", call)
			}
		}
	}
	if typed != 1 {
		t.Errorf("history has %d calls that typed at the terminal", typed)
	}

	sdk.Kill()
	sdk.Start(t)
	harness.Run(t, sdk.Script(t, "reconnect.mjs", strings.TrimSpace(first.Stdout))).OK(t)
}
