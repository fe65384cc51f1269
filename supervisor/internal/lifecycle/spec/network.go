package spec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/netrule"
)

// ParseRules returns network rules in their canonical spelling. The list is never nil.
func ParseRules(texts []string) ([]string, error) {
	isNone := func(text string) bool { return strings.TrimSpace(text) == proto.NetworkNone }
	rules, err := netrule.Parse(slices.DeleteFunc(slices.Clone(texts), isNone))
	return rules.Strings(), err
}

// prepareNetwork applies the defaults only to a spec that says nothing about the network.
func prepareNetwork(s *proto.Spec, d Defaults) (err error) {
	if s.Network == "" && !s.HasRules() {
		s.Network, s.Allow = d.Network, d.Allow
	}
	if !s.HasRules() {
		return nil
	}
	if s.Network = cmp.Or(s.Network, proto.NetworkNone); s.Network != proto.NetworkNone {
		return invalid("cannot apply network rules on the network %.100q: a sandbox could go round them there", s.Network).
			WithHint("leave out --network, and map what it needs of that network, like --allow db:5432=sandbox/db:5432")
	}
	s.Allow, err = ParseRules(s.Allow)
	return err
}
