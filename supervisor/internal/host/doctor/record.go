package doctor

import (
	"context"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Store is what a Doctor needs of the state directory's databases.
type Store interface {
	// CheckRecord returns the first damage in the record database.
	CheckRecord(context.Context) error
	// DamagedRecords lists the record databases that were set aside.
	DamagedRecords() []string
}

func recording(problems []string, damage error, aside []string) proto.Check {
	const name = "recording"
	if damage != nil {
		return verdict(name, proto.CheckFailed, "restart the supervisor, which sets a damaged record aside and disturbs no sandbox", "record.db cannot be read whole: %v", damage)
	}
	if len(problems) > 0 {
		return verdict(name, proto.CheckFailed, "make room in the state directory, and recording goes on by itself", "%s", strings.Join(problems, "; "))
	}
	if len(aside) > 0 {
		return verdict(name, proto.CheckFailed, "check the disk; then keep the file elsewhere, or run `sudo rm "+human.Quote(aside[0])+"*`",
			"a damaged record was set aside as %s, with the history and events in it; no command runs twice because of that", aside[0])
	}
	return verdict(name, proto.CheckOK, "", "history, events and logs are being kept, and record.db is whole")
}
