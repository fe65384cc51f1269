// Package netpolicy turns E2B's network settings into network rules. It does no I/O.
package netpolicy

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/netrule"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// A Policy says what a sandbox may reach. The zero Policy allows the internet.
type Policy struct {
	// Allow has names, addresses and ranges. It outranks Deny and Offline.
	Allow []string `json:"allow,omitempty"`
	// Deny has addresses and ranges.
	Deny []string `json:"deny,omitempty"`
	// Offline denies everything.
	Offline bool `json:"offline,omitempty"`
}

// A Network holds the two fields of a [proto.Spec] that say what a sandbox reaches. One of them is always set.
type Network struct {
	Name  string
	Rules []string
}

// Internet is what a sandbox reaches when its caller restricts nothing. Unless the supervisor's defaults
// choose otherwise it has rules, because only then can it be restricted while it runs.
func Internet(d spec.Defaults) Network {
	if d.Network == "" && d.Allow == nil {
		return Network{Rules: []string{"*"}}
	}
	return Network{Name: d.Network, Rules: d.Allow}
}

// ofTheHost are the ranges that lead to the supervisor's own host, or to a cloud's credentials.
var ofTheHost = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("::/127"), netip.MustParsePrefix("fe80::/10"),
}

// Network returns what p leaves of the internet, and adds to it.
func (p Policy) Network(internet Network) (Network, error) {
	rules, allowed, err := parseAllowed(p.Allow)
	if err != nil {
		return Network{}, err
	}
	denied, err := parseDenied(p.Deny)
	switch {
	case err != nil:
		return Network{}, err
	case !p.Offline && len(denied) == 0 && (len(rules) == 0 || internet.onEngine()):
		return internet, nil
	case !p.Offline && !slices.ContainsFunc(denied, func(d netip.Prefix) bool { return d.Bits() == 0 && d.Addr().Is4() }):
		if rules = append(rules, internet.Rules...); internet.onEngine() {
			rules = append(rules, "*")
		}
		if denied, err = subtract(denied, allowed); err != nil {
			return Network{}, err
		}
		for _, prefix := range denied {
			rules = append(rules, "!"+prefix.String())
		}
	}
	rules, err = spec.ParseRules(rules)
	return Network{Rules: rules}, err
}

// onEngine reports whether n is a network of the engine, on which no rule holds.
func (n Network) onEngine() bool { return n.Rules == nil && n.Name != proto.NetworkNone }

// Update is Network for a sandbox that exists and takes rules, and so cannot move to a network of the engine.
func (p Policy) Update(internet Network) ([]string, error) {
	if internet.onEngine() {
		internet = Network{Rules: []string{"*"}}
	}
	n, err := p.Network(internet)
	return n.Rules, err
}

func parseAllowed(entries []string) (rules []string, ranges []netip.Prefix, err error) {
	for _, entry := range entries {
		entry = strings.TrimSpace(entry)
		switch prefix, isRange := parseRange(entry); {
		case isRange && prefix.Bits() == 0:
			rules, ranges = append(rules, "*"), append(ranges, prefix)
		case isRange && slices.ContainsFunc(ofTheHost, prefix.Overlaps):
			return nil, nil, proto.CodeInvalidRequest.Errorf("cannot allow %s: it holds loopback or link-local addresses, which are those of the supervisor's host", prefix).
				WithHint("to reach a service there, map a name to it with allow under [defaults]")
		case isRange:
			rules, ranges = append(rules, prefix.String()), append(ranges, prefix)
		case isName(entry):
			rules = append(rules, entry)
		default:
			return nil, nil, proto.CodeInvalidRequest.Errorf("cannot use %.200q in allowOut", entry).
				WithHint("write a name, *.DOMAIN, an address, or a range like 203.0.113.0/24")
		}
	}
	return rules, ranges, nil
}

// isName keeps the other forms of a rule, such as a mapping, out of reach.
func isName(entry string) bool {
	host, err := netrule.ParseHost(strings.TrimPrefix(entry, "*."))
	return entry == "*" || err == nil && host.Name != "" && !strings.ContainsAny(entry, "=:/!")
}

func parseDenied(entries []string) (ranges []netip.Prefix, err error) {
	for _, entry := range entries {
		prefix, ok := parseRange(strings.TrimSpace(entry))
		if !ok {
			return nil, proto.CodeInvalidRequest.Errorf("cannot use %.200q in denyOut, which takes addresses and ranges", entry).
				WithHint("to go by names, deny 0.0.0.0/0 and list the names in allowOut")
		}
		ranges = append(ranges, prefix)
	}
	return ranges, nil
}

// parseRange takes an address for the range that holds only it.
func parseRange(text string) (netip.Prefix, bool) {
	prefix, err := netip.ParsePrefix(text)
	if addr, notAddr := netip.ParseAddr(text); notAddr == nil {
		prefix, err = netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix, err == nil
}

// subtract returns ranges that hold the addresses of from, but for those in taken.
func subtract(from, taken []netip.Prefix) (left []netip.Prefix, err error) {
	for pending := slices.Clone(from); len(pending) > 0; {
		p := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		switch {
		case len(left) > netrule.MaxRules:
			return nil, proto.CodeTooLarge.Errorf("cannot express denyOut, less what allowOut has, in %d network rules", netrule.MaxRules).
				WithHint("deny 0.0.0.0/0, and list what is needed in allowOut")
		case slices.ContainsFunc(taken, func(t netip.Prefix) bool { return t.Bits() <= p.Bits() && t.Overlaps(p) }):
		case slices.ContainsFunc(taken, p.Overlaps):
			upper := p.Addr().AsSlice()
			upper[p.Bits()/8] |= 0x80 >> (p.Bits() % 8)
			middle, _ := netip.AddrFromSlice(upper)
			pending = append(pending, netip.PrefixFrom(middle, p.Bits()+1), netip.PrefixFrom(p.Addr(), p.Bits()+1))
		default:
			left = append(left, p)
		}
	}
	return left, nil
}
