package spec

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestDefaultDeadlinesDeleteUnlessSomeoneChoseOtherwise(t *testing.T) {
	const stop, remove = proto.ExpiryStop, proto.ExpiryDelete
	for name, c := range map[string]struct {
		spec           proto.Spec
		defaults, want Expiry
	}{
		"no defaults":            {proto.Spec{}, Expiry{}, Expiry{Action: stop}},
		"a default TTL":          {proto.Spec{}, Expiry{TTL: 5}, Expiry{TTL: 5, Action: remove}},
		"a default idle timeout": {proto.Spec{}, Expiry{IdleTimeout: 5}, Expiry{IdleTimeout: 5, Action: remove}},
		"its own deadline":       {proto.Spec{TTL: 9}, Expiry{TTL: 5, IdleTimeout: 3}, Expiry{TTL: 9, IdleTimeout: 3, Action: stop}},
		"its own action":         {proto.Spec{OnExpiry: stop}, Expiry{TTL: 5, Action: remove}, Expiry{TTL: 5, Action: stop}},
		"a default action":       {proto.Spec{TTL: 9}, Expiry{Action: remove}, Expiry{TTL: 9, Action: remove}},
		"a delete after a stop":  {proto.Spec{}, Expiry{TTL: 5, DeleteAfter: 7}, Expiry{TTL: 5, DeleteAfter: 7, Action: stop}},
	} {
		s := c.spec
		prepareExpiry(&s, c.defaults)
		if got := (Expiry{s.TTL, s.IdleTimeout, s.OrphanTimeout, s.DeleteAfter, s.OnExpiry}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
