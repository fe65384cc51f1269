package sandbox

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/inbox"
)

// The files have every field set that a release has stored, those of a rebuild under way
// included. Add new fields to them, and never change one.
func TestEveryStoredFieldIsStillRead(t *testing.T) {
	for file, body := range map[string]any{"testdata/sandbox.json": new(stored), "testdata/operation.json": new(inbox.Operation)} {
		text, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(text, body)
		}
		if err != nil {
			t.Fatal(err)
		}
		var want, got any
		again, _ := json.Marshal(body)
		if json.Unmarshal(text, &want) != nil || json.Unmarshal(again, &got) != nil || !cmp.Equal(want, got) {
			t.Errorf("%s is read as something else:\n%s", file, cmp.Diff(want, got))
		}
	}
}
