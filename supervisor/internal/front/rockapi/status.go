package rockapi

import (
	"cmp"
	"errors"
	"strconv"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/dialect"
	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A state is one of ROCK's closed set. Its SDK rejects any other.
type state string

const (
	statePending state = "pending"
	stateRunning state = "running"
	stateStopped state = "stopped"
	stateDeleted state = "deleted"
)

// active states are those that ROCK shows without include_all_states.
func (s state) active() bool { return s == statePending || s == stateRunning }

// stateOf is pending for what may come up unasked, and stopped for what needs a
// restart. A failed start stays pending, or the SDK would never read why it failed.
func stateOf(native proto.State) state {
	switch native {
	case proto.StateRunning:
		return stateRunning
	case proto.StatePaused, proto.StateStopping, proto.StateStopped, proto.StateQuarantined, proto.StateMissing:
		return stateStopped
	case proto.StateDeleting, proto.StateDeleted:
		return stateDeleted
	default:
		return statePending
	}
}

// shown is the state to go by. The supervisor deletes a sandbox that it could not
// create, and ROCK's callers must still be told why.
func shown(box *proto.Sandbox) proto.State {
	if why := box.StateReason; why != nil && stateOf(box.State) == stateDeleted && (why.Code == proto.ReasonPullFailed || why.Code == proto.ReasonStartFailed) {
		return proto.StateFailed
	}
	return box.State
}

// A placement says where a sandbox is and what it was given.
type placement struct {
	SandboxID string  `json:"sandbox_id"`
	HostName  string  `json:"host_name"`
	HostIP    *string `json:"host_ip"`
	CPUs      float64 `json:"cpus"`
	Memory    *string `json:"memory"`
	Disk      *string `json:"disk"`
	RootDisk  *string `json:"disk_limit_rootfs"`
}

func (s *server) placementOf(spec proto.Spec) placement {
	disk := sizeText(spec.Limits.Disk)
	return placement{SandboxID: spec.Name, HostName: s.hostName, CPUs: spec.Limits.CPUs, Memory: sizeText(spec.Limits.Memory), Disk: disk, RootDisk: disk}
}

// sizeText writes a size as ROCK's users do, such as 8g.
func sizeText(bytes int64) *string {
	if bytes == 0 {
		return nil
	}
	unit := ""
	for _, larger := range []string{"k", "m", "g"} {
		if bytes%1024 == 0 {
			bytes, unit = bytes/1024, larger
		}
	}
	return new(strconv.FormatInt(bytes, 10) + unit)
}

// A status leaves out the fields that would always be null, which is their default in the SDK.
type status struct {
	placement
	IsAlive        bool              `json:"is_alive"`
	State          state             `json:"state"`
	Phases         phases            `json:"status"`
	PortMapping    struct{}          `json:"port_mapping"`
	History        []transition      `json:"state_history"`
	Image          string            `json:"image"`
	Metadata       map[string]string `json:"metadata"`
	GatewayVersion string            `json:"gateway_version"`
	UserID         *string           `json:"user_id"`
	ExperimentID   *string           `json:"experiment_id"`
	Namespace      *string           `json:"namespace"`
	CreateTime     *string           `json:"create_time"`
	StartTime      *string           `json:"start_time"`
	StopTime       *string           `json:"stop_time"`
	DeleteTime     *string           `json:"delete_time"`
	AutoStopTime   *string           `json:"auto_stop_time"`
	AutoDeleteTime *string           `json:"auto_delete_time"`
}

func (s *server) statusOf(box *proto.Sandbox) *status {
	out := &status{
		placement:      s.placementOf(box.Spec),
		IsAlive:        box.State == proto.StateRunning && box.Health != proto.Unresponsive,
		State:          stateOf(shown(box)),
		Phases:         phasesOf(box),
		History:        []transition{},
		Image:          box.Image,
		Metadata:       map[string]string{"bulkhead_state": string(box.State)},
		GatewayVersion: "bulkhead " + version.String(),
		UserID:         optional(box.Spec.Labels[labelUser]),
		ExperimentID:   optional(box.Spec.Labels[labelExperiment]),
		Namespace:      optional(box.Spec.Labels[labelNamespace]),
		CreateTime:     timeText(box.CreatedAt),
	}
	if box.State == proto.StateStopped {
		out.AutoDeleteTime = timeText(box.ExpiresAt)
	} else {
		out.AutoStopTime = timeText(box.ExpiresAt)
	}
	if box.StateReason != nil {
		out.Metadata["bulkhead_reason"] = box.StateReason.Message
	}
	out.entered(out.State, box.ChangedAt)
	return out
}

func (s *status) entered(to state, at time.Time) {
	switch to {
	case stateRunning:
		s.StartTime = timeText(at)
	case stateStopped:
		s.StopTime = timeText(at)
	case stateDeleted:
		s.DeleteTime = timeText(at)
	case statePending:
	}
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// timeText spells out the offset, since Python before 3.11 cannot read a Z.
func timeText(t time.Time) *string {
	if t.IsZero() {
		return nil
	}
	return new(t.Format("2006-01-02T15:04:05-07:00"))
}

type transition struct {
	From      state   `json:"from_state"`
	To        state   `json:"to_state"`
	Event     string  `json:"event"`
	Timestamp *string `json:"timestamp"`
}

// addHistory keeps the changes of state that ROCK's coarser set can tell.
func (s *status) addHistory(events []proto.Event) {
	for _, event := range events {
		from, to := stateOf(event.From), stateOf(event.To)
		if from == to {
			continue
		}
		cause := string(event.To)
		if event.Reason != nil {
			cause = string(event.Reason.Code)
		}
		s.History = append(s.History, transition{from, to, cause, timeText(event.Time)})
		s.entered(to, event.Time)
	}
}

type phases struct {
	Pull phase `json:"image_pull"`
	Run  phase `json:"docker_run"`
}

type phase struct {
	Status  phaseStatus `json:"status"`
	Message string      `json:"message"`
}

type phaseStatus string

const (
	phaseWaiting phaseStatus = "waiting"
	phaseRunning phaseStatus = "running"
	phaseSuccess phaseStatus = "success"
	phaseFailed  phaseStatus = "failed"
)

func phasesOf(box *proto.Sandbox) phases {
	reason := cmp.Or(box.StateReason, &proto.Reason{})
	waiting, done := phase{phaseWaiting, "waiting"}, phase{phaseSuccess, "done"}
	switch native := shown(box); {
	case native == proto.StateFailed && reason.Code == proto.ReasonPullFailed:
		return phases{phase{phaseFailed, "Failed to pull image " + box.Image + ": " + reason.Message}, waiting}
	case native == proto.StateFailed, native == proto.StateQuarantined, native == proto.StateMissing:
		return phases{done, phase{phaseFailed, reason.Message}}
	case stateOf(native) != statePending:
		return phases{done, done}
	case reason.Code == proto.ReasonQueued:
		return phases{waiting, waiting}
	case reason.Code == proto.ReasonPulling, reason.Code == proto.ReasonPullFailed:
		return phases{phase{phaseRunning, reason.Message}, waiting}
	}
	return phases{done, phase{phaseRunning, reason.Message}}
}

// historyLength bounds state_history, which every poll carries.
const historyLength = 100

func (s *server) status(r request) (any, error) {
	all, ok := dialect.ParseBool(cmp.Or(r.URL.Query().Get("include_all_states"), "false"))
	if !ok {
		return nil, invalid("query", "include_all_states", "Input should be a valid boolean")
	}
	box, err := r.box.Status(r.Context())
	switch {
	case errors.Is(err, proto.CodeSandboxNotFound):
		return nil, badRequest("sandbox %s not found", r.box.Name())
	case err != nil:
		return nil, typed(err)
	case !all && !stateOf(shown(box)).active():
		return nil, badRequest("sandbox %s not found: it is %s, and `bulkhead diagnose %[1]s` says why", box.Name, box.State)
	}
	events, err := r.box.Events(r.Context(), proto.TimelineQuery{Kinds: []string{string(proto.EventStateChanged)}, Last: historyLength})
	if err != nil {
		return nil, typed(err)
	}
	out := s.statusOf(box)
	out.addHistory(events)
	if out.IsAlive {
		// As in ROCK, asking counts as use: the call pushes the idle deadline back.
		_, err := r.box.Health(r.Context())
		out.IsAlive = err == nil
	}
	return out, nil
}

type liveness struct {
	IsAlive bool   `json:"is_alive"`
	Message string `json:"message"`
}

func (s *server) isAlive(r request) (any, error) {
	box, err := r.box.Status(r.Context())
	if err != nil {
		return nil, err
	}
	return liveness{s.statusOf(box).IsAlive, s.hostName}, nil
}
