package netpolicy

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

func list(entries ...string) []string { return append([]string{}, entries...) }

func TestSettingsBecomeRules(t *testing.T) {
	open, none := Internet(spec.Defaults{}), Internet(spec.Defaults{Network: proto.NetworkNone})
	mirror, bridge := Internet(spec.Defaults{Allow: list("mirror")}), Internet(spec.Defaults{Network: "bridge"})
	everything := list("0.0.0.0/0")
	for name, c := range map[string]struct {
		policy         Policy
		internet, want Network
	}{
		"no setting":                      {Policy{}, open, Network{Rules: list("*")}},
		"no setting, with defaults":       {Policy{}, mirror, Network{Rules: list("mirror")}},
		"no setting, with no network":     {Policy{}, none, Network{Name: proto.NetworkNone}},
		"no setting, on the engine's":     {Policy{Allow: list("a.example.com")}, bridge, Network{Name: "bridge"}},
		"offline":                         {Policy{Offline: true}, bridge, Network{Rules: list()}},
		"a list of names":                 {Policy{Allow: list("A.example.com", "*.example.org"), Deny: everything}, mirror, Network{Rules: list("a.example.com", "*.example.org")}},
		"an address has all its ports":    {Policy{Allow: list("203.0.113.7", "10.1.2.3/16"), Offline: true}, open, Network{Rules: list("203.0.113.7/32", "10.1.0.0/16")}},
		"all traffic is not the host's":   {Policy{Allow: everything, Deny: everything}, open, Network{Rules: list("*")}},
		"a denial leaves the engine's":    {Policy{Deny: list("203.0.113.7")}, bridge, Network{Rules: list("*", "!203.0.113.7/32")}},
		"a denial opens nothing":          {Policy{Deny: list("203.0.113.7")}, none, Network{Rules: list("!203.0.113.7/32")}},
		"what is allowed is never denied": {Policy{Allow: list("203.0.113.1"), Deny: list("203.0.113.0/30")}, open, Network{Rules: list("203.0.113.1/32", "*", "!203.0.113.0/32", "!203.0.113.2/31")}},
	} {
		if got, err := c.policy.Network(c.internet); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %#v, %v; want %#v", name, got, err, c.want)
		}
	}
	if rules, err := (Policy{}).Update(bridge); err != nil || !slices.Equal(rules, list("*")) {
		t.Errorf("an update that lifts all restrictions gives %q, %v", rules, err)
	}
}

func TestNoSettingLeadsToTheHostOrAnotherSandbox(t *testing.T) {
	for _, entry := range []string{
		"127.0.0.1", "::1", "::ffff:127.0.0.1", "169.254.169.254", "0.0.0.0/1", "128.0.0.0/1", "127.0.0.1.", "[::1]", "127.0.0.1:80", "fe80::1%eth0",
		"a:80=127.0.0.1:22", "a=sandbox/db", "http://127.0.0.1", "!10.0.0.0/8", "",
	} {
		if n, err := (Policy{Allow: list(entry), Offline: true}).Network(Network{}); !errors.Is(err, proto.CodeInvalidRequest) {
			t.Errorf("allowOut %q gives %q, %v", entry, n.Rules, err)
		}
	}
	if _, err := (Policy{Deny: list("example.com")}).Network(Network{}); !errors.Is(err, proto.CodeInvalidRequest) {
		t.Errorf("a name in denyOut gives %v", err)
	}
}

func TestSubtractLeavesExactlyTheRest(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	address := func(last int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, byte(last)}) }
	ranges := func() (prefixes []netip.Prefix) {
		for range rng.IntN(4) {
			prefixes = append(prefixes, netip.PrefixFrom(address(rng.IntN(256)), 24+rng.IntN(9)).Masked())
		}
		return prefixes
	}
	for range 200 {
		from, taken := ranges(), ranges()
		left, err := subtract(from, taken)
		for last := range 256 {
			holds := func(p netip.Prefix) bool { return p.Contains(address(last)) }
			if want := slices.ContainsFunc(from, holds) && !slices.ContainsFunc(taken, holds); err != nil || slices.ContainsFunc(left, holds) != want {
				t.Fatalf("%v less %v gives %v, %v, which is wrong about %s", from, taken, left, err, address(last))
			}
		}
	}
}
