package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// shownUsers is how many of a snapshot's users a table names. -o json has them all.
const shownUsers = 3

// ShowSnapshots prints a table, or only the names.
func (o *Output) ShowSnapshots(snapshots []proto.Snapshot, quiet bool) error {
	if quiet {
		t := o.table()
		for _, s := range snapshots {
			if s.Name != "" {
				t.row(s.Name)
			}
		}
		return t.flush()
	}
	t := o.table("NAME", "STATE", "SIZE", "FROM", "AGE", "ID", "USERS")
	for _, s := range snapshots {
		state := green.of(string(s.State))
		if s.State != proto.SnapshotReady {
			state = red.of(string(s.State))
		}
		users := strings.Join(s.Users[:min(len(s.Users), shownUsers)], ", ")
		if more := len(s.Users) - shownUsers; more > 0 {
			users += fmt.Sprintf(" and %d more", more)
		}
		t.row(s.Name, state, human.Size(s.Size), s.Sandbox, shortDuration(time.Since(s.CreatedAt)), s.ID, users)
	}
	return t.flush()
}

func originText(origin *proto.Origin) string {
	if origin == nil {
		return ""
	}
	return fmt.Sprintf("snapshot %s of %s, taken %s", cmp.Or(origin.Snapshot, origin.SnapshotID), origin.Sandbox, localTime(origin.SnapshotCreatedAt))
}
