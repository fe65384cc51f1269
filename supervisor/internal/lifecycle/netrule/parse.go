package netrule

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// MaxRules is far above any real list. It keeps a check short, and the settings small enough for a label.
const MaxRules = 500

const sandboxPrefix = "sandbox/"

// Parse reads rules as a person types them. One that stands twice is kept once.
func Parse(texts []string) (Rules, error) {
	if len(texts) > MaxRules {
		return nil, proto.CodeTooLarge.Errorf("cannot take %d network rules: the most is %d", len(texts), MaxRules).
			WithHint("cover many names with one *.DOMAIN, or many addresses with one CIDR")
	}
	rules := Rules{}
	for _, text := range texts {
		r, err := parseRule(strings.TrimSpace(text))
		if err == nil && slices.ContainsFunc(rules, r.conflicts) {
			err = errors.New("another rule maps that name and port")
		}
		if err != nil {
			return nil, proto.CodeInvalidRequest.Errorf("cannot use the network rule %.200q: %w", text, err).
				WithHint("write HOST, *.DOMAIN, CIDR or *, each with an optional :PORT; or HOST:PORT=ADDR:PORT; or HOST:PORT=sandbox/NAME:PORT, with both ports or neither")
		}
		if !slices.Contains(rules, r) {
			rules = append(rules, r)
		}
	}
	return rules, nil
}

func (r rule) conflicts(other rule) bool {
	return r.kind == mapping && other.kind == mapping && r.host == other.host && r.port == other.port && r.to != other.to
}

func parseRule(text string) (r rule, err error) {
	if addresses, isExcluded := strings.CutPrefix(text, "!"); isExcluded {
		return parseExcluded(strings.TrimSpace(addresses))
	}
	if from, to, isMapping := strings.Cut(text, "="); isMapping {
		return parseMapping(strings.TrimSpace(from), strings.TrimSpace(to))
	}
	if scheme, rest, isURL := strings.Cut(text, "://"); isURL {
		return parseURL(strings.ToLower(scheme), rest)
	}
	if text, r.port, err = splitPort(text); err != nil {
		return r, err
	}
	domain, isWildcard := strings.CutPrefix(text, "*.")
	switch {
	case text == "*":
		r.kind = anyPublic
	case strings.Contains(text, "/"):
		r.kind = network
		r.prefix, err = parsePrefix(text)
	case strings.Contains(domain, "*"):
		err = errors.New("a * stands alone, or for all that comes before a domain's first dot")
	case isWildcard:
		r.kind = subdomains
		if r.host, err = ParseHost(domain); err == nil && r.host.Name == "" {
			err = errors.New("only a domain can follow a *")
		}
	default:
		r.host, err = ParseHost(text)
	}
	return r, err
}

func parseExcluded(text string) (rule, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		text = netip.PrefixFrom(addr, addr.BitLen()).String()
	}
	prefix, err := parsePrefix(text)
	if err != nil {
		return rule{}, errors.New("only an address or a range can follow a !, like !203.0.113.0/24")
	}
	return rule{kind: excluded, prefix: prefix}, nil
}

// parseURL takes a pasted address of a whole site.
func parseURL(scheme, rest string) (rule, error) {
	port, known := map[string]uint16{"http": 80, "https": 443}[scheme]
	site, path, _ := strings.Cut(rest, "/")
	if !known || path != "" {
		return rule{}, errors.New("a rule allows a whole host, and cannot hold a path or a protocol")
	}
	if strings.HasPrefix(site, "!") {
		return rule{}, errors.New("a ! cannot be part of a URL")
	}
	r, err := parseRule(site)
	if r.port == 0 {
		r.port = port
	}
	return r, err
}

// splitPort returns a port of zero if there is none. Before a port, an IPv6 address or range is in brackets.
func splitPort(text string) (host string, port uint16, err error) {
	host, digits, err := net.SplitHostPort(text)
	if err != nil {
		if inner, ok := strings.CutPrefix(text, "["); ok && strings.HasSuffix(inner, "]") {
			return strings.TrimSuffix(inner, "]"), 0, nil
		}
		return text, 0, nil
	}
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || n == 0 {
		return "", 0, errors.New("a port is a number from 1 to 65535")
	}
	return host, uint16(n), nil
}

func parsePrefix(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	switch {
	case err != nil:
		return prefix, errors.New("a range is written like 10.0.0.0/8, and a rule cannot hold a path")
	case prefix != prefix.Masked():
		return prefix, errors.New("that is not the first address of its range, " + prefix.Masked().String())
	case prefix.Addr().Is4In6():
		return netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96), nil
	}
	return prefix, nil
}

func parseMapping(from, to string) (rule, error) {
	source, err := parseDestination(from)
	allPorts := errors.Is(err, errNoPort) && strings.HasPrefix(to, sandboxPrefix) && !strings.Contains(to, ":")
	if allPorts {
		source.Host, err = ParseHost(from)
	}
	if err != nil {
		return rule{}, err
	}
	if source.Addr.IsLoopback() || source.Addr.Is6() || source.Name == "localhost" {
		return rule{}, errors.New("a sandbox's connections to that address never leave it, so give the service a name")
	}
	r := rule{kind: mapping, host: source.Host, port: source.Port}
	rest, isSandbox := strings.CutPrefix(to, sandboxPrefix)
	if !isSandbox {
		r.to.Destination, err = parseDestination(to)
		return r, err
	}
	if r.to.Sandbox, r.to.Port, err = splitPort(rest); err == nil && r.to.Port == 0 && !allPorts {
		err = errNoPort
	}
	return r, errors.Join(err, ident.Check("a sandbox's name", r.to.Sandbox))
}

var errNoPort = errors.New("both sides of a mapping need a port")

func parseDestination(text string) (d Destination, err error) {
	if text, d.Port, err = splitPort(text); err != nil {
		return d, err
	}
	if d.Port == 0 {
		return d, errNoPort
	}
	d.Host, err = ParseHost(text)
	return d, err
}

// Strings gives each rule its canonical spelling. It is never nil.
func (rules Rules) Strings() []string {
	texts := make([]string, len(rules))
	for i, r := range rules {
		texts[i] = r.String()
	}
	return texts
}

func (r rule) String() string {
	switch r.kind {
	case anyPublic:
		return withPort("*", r.port)
	case subdomains:
		return withPort("*."+r.host.Name, r.port)
	case network:
		return withPort(r.prefix.String(), r.port)
	case excluded:
		return "!" + r.prefix.String()
	case mapping:
		return withPort(r.host.String(), r.port) + "=" + r.to.String()
	default:
		return withPort(r.host.String(), r.port)
	}
}
