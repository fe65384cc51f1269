// Package file has the verbs that move a sandbox's files, and that back up, restore and commit them.
package file

import "github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"

// Verbs has one exported method for each verb, which returns its cobra command.
type Verbs struct{ *app.App }
