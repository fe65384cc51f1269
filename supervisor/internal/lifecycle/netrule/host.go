package netrule

import (
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

const (
	maxName  = 253
	maxLabel = 63
)

// A Host is a name or an address, in its one canonical spelling.
type Host struct {
	// Exactly one of these is set. A name is in lower-case ASCII, with no final dot.
	Name string
	Addr netip.Addr
}

// names maps what a person types to ASCII. It allows underscores, which the names of services often have.
var names = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))

// ParseHost reads a name or an address, however it is spelled. It refuses what a resolver
// could take for an address in another notation, such as 0x7f.1.
func ParseHost(text string) (Host, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		if addr.Zone() != "" {
			return Host{}, errors.New("an address may not have a zone")
		}
		return Host{Addr: addr.Unmap()}, nil
	}
	if len(text) > 4*maxName {
		return Host{}, errors.New("the name is too long")
	}
	name, err := names.ToASCII(text)
	name = strings.TrimSuffix(name, ".")
	labels := strings.Split(name, ".")
	switch {
	case err != nil || len(name) > maxName || slices.ContainsFunc(labels, badLabel):
		return Host{}, errors.New("a name has letters, digits, hyphens and underscores between its dots")
	case isNumber(labels[len(labels)-1]):
		return Host{}, errors.New("an address is four numbers from 0 to 255, with no leading zeros")
	}
	// Only a name that maps to itself has one spelling.
	if again, err := names.ToASCII(name); err != nil || again != name {
		return Host{}, errors.New("the name has no valid ASCII form")
	}
	return Host{Name: name}, nil
}

func badLabel(label string) bool {
	return label == "" || len(label) > maxLabel || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != ""
}

func isNumber(label string) bool {
	if digits, isHex := strings.CutPrefix(label, "0x"); isHex {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

func (h Host) String() string {
	if h.Addr.IsValid() {
		return h.Addr.String()
	}
	return h.Name
}

// A Destination is where a connection is to go. The port of a lookup is zero.
type Destination struct {
	Host
	Port uint16
}

func (d Destination) String() string { return withPort(d.Host.String(), d.Port) }

func withPort(host string, port uint16) string {
	switch {
	case port == 0:
		return host
	case strings.Contains(host, ":"):
		host = "[" + host + "]"
	}
	return host + ":" + strconv.Itoa(int(port))
}
