package recorder

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/sandbox"
)

// An Engine has what containers printed.
type Engine any

func (r *Recorder) pullConsole(context.Context, sandbox.Identity, string) error { return nil }
