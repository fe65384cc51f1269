package replay

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// Bounds on a history that is replayed, which is held in memory.
const (
	maxExport = 512 << 20
	maxSteps  = 200_000
)

// An Export is a history, as far as a replay needs it.
type Export struct {
	Spec          proto.Spec
	Interruptions []proto.Interruption
	Revisions     []proto.Revision
	// Calls are in order. Those that only looked have no more than what names them.
	Calls []proto.Call
}

// ExportOf returns the header and the calls of a sandbox's export.
func ExportOf(ctx context.Context, box *calls.Sandbox, q proto.TimelineQuery) (proto.ExportHeader, iter.Seq2[proto.Call, error], error) {
	spec, rows, err := box.Export(ctx, q)
	if err != nil {
		return proto.ExportHeader{}, nil, err
	}
	events, eventsErr := box.Events(ctx, proto.TimelineQuery{Since: q.Since, Kinds: []string{"sandbox"}})
	revisions, err := box.Revisions()
	header := proto.ExportHeader{Version: proto.ExportVersion, ExportedAt: time.Now(), Spec: spec, Interruptions: Interruptions(events), Revisions: revisions}
	return header, rows, cmp.Or(eventsErr, err)
}

// Load returns a sandbox's whole history, with nothing masked.
func Load(ctx context.Context, box *calls.Sandbox) (*Export, error) {
	header, rows, err := ExportOf(ctx, box, proto.TimelineQuery{WithSecrets: true})
	if err != nil {
		return nil, err
	}
	return collect(header, rows)
}

func collect(header proto.ExportHeader, rows iter.Seq2[proto.Call, error]) (*Export, error) {
	export := &Export{Spec: header.Spec, Interruptions: header.Interruptions, Revisions: header.Revisions}
	steps, size := 0, 0
	for call, err := range rows {
		if err != nil {
			return nil, err
		}
		if matters(&call) {
			steps, size = steps+1, size+history.SizeOf(&call)
		} else {
			call = proto.Call{Seq: call.Seq, Time: call.Time, RequestID: call.RequestID}
		}
		if export.Calls = append(export.Calls, call); steps > maxSteps || len(export.Calls) > 5*maxSteps {
			return nil, tooLong(fmt.Sprintf("%d steps", maxSteps))
		}
		if size > maxExport {
			return nil, tooLong(human.Size(maxExport))
		}
	}
	return export, nil
}

func tooLong(limit string) error {
	return proto.CodeTooLarge.Errorf("cannot replay a history of more than %s", limit).
		WithHint("export a part with `bulkhead history NAME --until TIME --export FILE`, and replay that")
}
