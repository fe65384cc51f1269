// Package sandbox has the verbs that make, change, list and remove sandboxes.
package sandbox

import "github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"

// Verbs has one exported method for each verb, which returns its cobra command.
type Verbs struct{ *app.App }
