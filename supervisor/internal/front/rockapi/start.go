package rockapi

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"net/http"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/dialect"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// ROCK's own defaults and ceilings.
const (
	defaultMemory       = "8g"
	defaultDisk         = "50G"
	defaultCPUs         = 2
	defaultClearMinutes = 360

	maxCPUs   = 16
	maxMemory = 64 << 30
	maxDisk   = 256 << 30
)

// headStart is how long an asynchronous start is held back. The SDK polls at once
// and then every 3 s, so a start that ends within this is seen by its first poll.
const headStart = 2 * time.Second

// The labels that keep ROCK's tags.
const (
	labelUser       = "rock.user_id"
	labelExperiment = "rock.experiment_id"
	labelNamespace  = "rock.namespace"
)

// started is the result of a start or a restart.
type started struct {
	outcome
	placement
}

func (s *server) startAsync(r request) (any, error) {
	spec, err := specOf(r.body, r.Header)
	if err != nil {
		return nil, err
	}
	op, err := r.native.Create(r.Context(), spec, proto.OperationQuery{NoWait: true})
	if err != nil {
		return nil, typed(err)
	}
	return s.underWay(r, op, spec)
}

// underWay answers for an operation whose end, good or bad, the SDK learns from the status.
func (s *server) underWay(r request, op *proto.Operation, spec proto.Spec) (any, error) {
	if _, err := r.native.Operation(r.Context(), op.ID, headStart); err != nil {
		return nil, typed(err)
	}
	return started{placement: s.placementOf(spec)}, nil
}

func (s *server) start(r request) (any, error) {
	spec, err := specOf(r.body, r.Header)
	if err != nil {
		return nil, err
	}
	if _, err := r.native.Create(r.Context(), spec, proto.OperationQuery{}); err != nil {
		return nil, typed(err)
	}
	return started{placement: s.placementOf(spec)}, nil
}

// specOf translates the body of a start.
func specOf(body *dialect.Body, header http.Header) (proto.Spec, error) {
	body.Require("image")
	cpus := body.Number("cpus", defaultCPUs)
	spec := proto.Spec{
		Name:  cmp.Or(strings.TrimSpace(body.String("sandbox_id", "")), newID()),
		Image: strings.TrimSpace(body.String("image", "")),
		Pull:  proto.Pull(body.Choice("pull", string(proto.PullMissing), string(proto.PullNever), string(proto.PullAlways))),
		Limits: proto.Limits{
			Memory: size(body, "memory", defaultMemory),
			Disk:   size(body, "disk", defaultDisk),
			CPUs:   body.Number("limit_cpus", cpus),
		},
		IdleTimeout: 60 * body.Seconds("auto_clear_time_minutes", defaultClearMinutes),
		OnExpiry:    proto.ExpiryDelete,
		DeleteAfter: body.Seconds("auto_delete_seconds", 0),
		Labels:      map[string]string{},
	}
	if spec.DeleteAfter > 0 {
		spec.OnExpiry = proto.ExpiryStop
	}
	for label, name := range map[string]string{labelUser: "X-User-Id", labelExperiment: "X-Experiment-Id", labelNamespace: "X-Namespace"} {
		if value := header.Get(name); value != "" {
			spec.Labels[label] = value
		}
	}
	refusal := cmp.Or(unsupported(body), beyondCeiling(spec.Limits))
	return spec, cmp.Or(body.Err(), refusal)
}

func size(body *dialect.Body, name, fallback string) int64 {
	bytes, err := human.ParseSize(body.String(name, fallback))
	if err != nil {
		body.Reject(name, "value_error", "Input should be a size, such as 8g")
	}
	return bytes
}

func unsupported(body *dialect.Body) error {
	switch system := body.String("image_os", "linux"); {
	case !strings.EqualFold(system, "linux"):
		return badRequest("Bulkhead cannot run image_os %q: it runs only Linux images", system)
	case body.Number("num_gpus", 0) > 0 || body.String("accelerator_type", "") != "":
		return errNoGPU
	case body.Bool("use_kata_runtime"):
		return errNoKata
	case body.Number("auto_archive_seconds", 0) > 0:
		return errNoArchive
	}
	return nil
}

func beyondCeiling(limits proto.Limits) error {
	if limits.CPUs > maxCPUs || limits.Memory > maxMemory || limits.Disk > maxDisk {
		return badRequest("the request exceeds the maximum of %d CPUs, %s of memory and %s of disk: ask for less, or use `bulkhead create`",
			maxCPUs, human.Size(maxMemory), human.Size(maxDisk))
	}
	return nil
}

func newID() string {
	var id [16]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}
