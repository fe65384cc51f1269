package output

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestOutputIsCutOnlyWhenTheBudgetIsFull(t *testing.T) {
	for _, piece := range []int{1000, 4096, 10688, 16 << 10, 128 << 10} {
		budget := outputShare(2560 << 10) // as in the smallest sandbox
		log := NewLog(3<<20, budget)
		out, fits := log.Writer(proto.Stdout), int(budget.Limit())/piece
		for range fits {
			_, _ = out.Write(make([]byte, piece))
		}
		if log.shortage {
			t.Errorf("in pieces of %d, it kept %d bytes of %d", piece, len(log.streams[0].head), fits*piece)
		}
		_, _ = out.Write(make([]byte, piece))
		if kept := int64(cap(log.streams[0].head)); !log.shortage || kept > budget.Limit() {
			t.Errorf("in pieces of %d, it took %d bytes of a budget of %d", piece, kept, budget.Limit())
		}
	}
}
