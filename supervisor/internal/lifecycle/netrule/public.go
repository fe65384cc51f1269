package netrule

import (
	"net/netip"
	"slices"
)

// special are ranges that are not on the public internet, beyond those that package netip knows.
var special = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("100.64.0.0/10"),    // shared address space: VPNs, and Alibaba's metadata service
	netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
	netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("2001::/23"), // Teredo among others, which holds an IPv4 address
	netip.MustParsePrefix("2002::/16"), // 6to4, which holds one too
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// nat64 is how a host with only IPv6 reaches the IPv4 address in the last four bytes.
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
)

// behindNAT64 returns the IPv4 address that addr stands for, or else addr.
func behindNAT64(addr netip.Addr) netip.Addr {
	if nat64.Contains(addr) {
		return netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	return addr
}

// isPublic takes an address that is unmapped and has no zone.
func isPublic(addr netip.Addr) bool {
	addr = behindNAT64(addr)
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && (addr.Is4() || globalIPv6.Contains(addr)) &&
		!slices.ContainsFunc(special, func(p netip.Prefix) bool { return p.Contains(addr) })
}
