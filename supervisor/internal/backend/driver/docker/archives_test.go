package docker

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// engineSaying answers an inspection with a container of that name.
func engineSaying(name string) func() (container.InspectResponse, error) {
	return func() (container.InspectResponse, error) { return container.InspectResponse{Name: name}, nil }
}

func TestAnOpenArchiveHoldsUpNoCallForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, ref := &openArchives{containers: map[string]*containerUse{}}, driver.Ref{ID: "id"}
		reading, cancel := context.WithCancelCause(t.Context())
		if err := a.open(reading, cancel, ref.ID, engineSaying("before")); err != nil {
			t.Fatal(err)
		}
		if seen, _ := a.inspect(ref.ID, engineSaying("asked")); seen.Name != "before" {
			t.Error("a locked container was inspected")
		}
		if _, err := a.excludeOrFail(t.Context(), ref, "pause"); !errors.Is(err, driver.ErrBusy) || reading.Err() != nil {
			t.Errorf("a pause gave %v, and the archive %v", err, reading.Err())
		}
		began := time.Now()
		a.exclude(ref, "stop")()
		if cause := context.Cause(reading); !errors.Is(cause, proto.CodeBackupFailed) || time.Since(began) != archiveGrace || len(a.containers) > 0 {
			t.Errorf("a stop took %s, ended the archive with %v, and left %v", time.Since(began), cause, a.containers)
		}
	})
}

func TestAnArchiveSeesTheChangeThatItWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, ref := &openArchives{containers: map[string]*containerUse{}}, driver.Ref{ID: "id"}
		reading, cancel := context.WithCancelCause(t.Context())
		defer cancel(nil)
		state := "running"
		// The stop begins and ends after the engine has answered the archive's first inspection.
		err := a.open(reading, cancel, ref.ID, func() (container.InspectResponse, error) {
			answer := engineSaying(state)
			if state == "running" {
				defer a.exclude(ref, "stop")()
				state = "exited"
			}
			return answer()
		})
		if seen, _ := a.inspect(ref.ID, engineSaying("asked")); err != nil || seen.Name != "exited" {
			t.Errorf("the container is shown as %q: %v", seen.Name, err)
		}
	})
}
