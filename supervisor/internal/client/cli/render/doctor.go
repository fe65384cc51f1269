package render

import (
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func (o *Output) ShowChecks(checks []proto.Check) error {
	styles := map[proto.CheckStatus]style{proto.CheckOK: green, proto.CheckWarning: yellow, proto.CheckFailed: red}
	t := o.table("CHECK", "STATUS", "FINDING")
	for _, check := range checks {
		t.row(check.Name, styles[check.Status].of(string(check.Status)), check.Message)
		if check.Hint != "" {
			t.row(" ", " ", "hint: "+check.Hint)
		}
	}
	return t.flush()
}

func (o *Output) ShowVersions(found Versions) error {
	t := o.table()
	t.row("bulkhead", found.Version)
	if found.Supervisor != "" {
		t.row("bulkhead-supervisor", found.Supervisor)
	}
	return t.flush()
}
