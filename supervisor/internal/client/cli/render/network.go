package render

import (
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// ShowNetworkLog puts the reason and the rule to add last, since they are long.
func (o *Output) ShowNetworkLog(entries []proto.NetworkEntry) error {
	t := o.table("DESTINATION", "VERDICT", "COUNT", "SENT", "RECEIVED", "OPEN FOR", "LAST", "REASON")
	for _, e := range entries {
		if e.Verdict == proto.NetworkAllowed {
			t.row(e.Destination, green.of(string(e.Verdict)), e.Count, human.Size(e.Sent), human.Size(e.Received), human.Duration(e.Duration.Duration()), localTime(e.Last), "")
			continue
		}
		if e.Rule != "" && e.Rule != e.Destination {
			e.Reason += "; the rule to add is " + e.Rule
		}
		t.row(e.Destination, red.of(string(e.Verdict)), e.Count, "", "", "", localTime(e.Last), e.Reason)
	}
	return t.flush()
}

// Rules lists a sandbox's network rules on one line.
func Rules(allow []string) string {
	if len(allow) == 0 {
		return "nothing"
	}
	return strings.Join(allow, ", ")
}

func showNetwork(t *table, box *proto.Sandbox) {
	if !box.Spec.HasRules() {
		t.field("Network", strings.TrimSpace(box.Spec.Network+" "+box.Endpoints.IP))
		return
	}
	if n := box.Network; n != nil {
		t.field("Network", "by rules ("+string(n.Mode)+"; isolation: "+string(n.Isolation)+"; open connections: "+count(int64(n.Connections))+")")
	}
	t.field("Allows", Rules(box.Spec.Allow))
}
