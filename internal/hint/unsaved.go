package hint

import (
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Unsaved warns of changed files that a rebuild would drop, and names the flag that keeps them.
func Unsaved(unsaved proto.Unsaved) string {
	return unsaved.Message + "; a rebuild drops that directory without " + human.Quote("--keep", unsaved.Dir)
}
