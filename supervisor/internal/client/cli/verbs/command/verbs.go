// Package command has the verbs that run commands in a sandbox, and that manage its sessions and ports.
package command

import "github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"

// Verbs has one exported method for each verb, which returns its cobra command.
type Verbs struct{ *app.App }
