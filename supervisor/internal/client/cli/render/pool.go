package render

import (
	"cmp"
	"fmt"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// ShowPools lists pools, each with the reason why it is not filling, if there is one.
func (o *Output) ShowPools(pools []proto.Pool) error {
	t := o.table("NAME", "READY", "STARTING", "AGE", "SOURCE", "PROBLEM")
	for _, p := range pools {
		var problem string
		if p.Problem != nil {
			problem = p.Problem.Message
		}
		if p.Failures > 0 {
			problem += fmt.Sprintf(" (failure %d in a row; next try in %s)", p.Failures, shortDuration(max(time.Until(p.RetryAt), 0)))
		}
		t.row(p.Name, fmt.Sprintf("%d/%d", p.Ready, p.Size), p.Starting, shortDuration(time.Since(p.CreatedAt)), cmp.Or(p.Spec.From, p.Spec.Image), red.of(problem))
	}
	return t.flush()
}
