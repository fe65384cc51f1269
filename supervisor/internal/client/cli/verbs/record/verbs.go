// Package record has the verbs that read what was recorded about a sandbox: its diagnosis, events, logs and history.
package record

import "github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"

// Verbs has one exported method for each verb, which returns its cobra command.
type Verbs struct{ *app.App }
