package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"unsafe"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// sourceAddress is what redirected connections come from. It is added last, so it also shows that the rest is in place.
var sourceAddress = netip.MustParseAddr("198.18.0.2")

// loopbackIndex is the same in every network namespace.
const loopbackIndex = 1

// Redirect sends all TCP and DNS that would leave this network namespace to the agent. It needs CAP_NET_ADMIN,
// so a helper container runs it, and the sandbox cannot undo it. Running it again changes nothing.
func Redirect() error {
	if err := addRules(); err != nil {
		return fmt.Errorf("cannot add nftables rules: %w", err)
	}
	routing, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return fmt.Errorf("cannot change routes: %w", err)
	}
	defer routing.Close()
	// Without a route, the kernel refuses a connection before any rule sees it. A pod has one already.
	route := unix.RtMsg{Family: unix.AF_INET, Table: unix.RT_TABLE_MAIN, Protocol: unix.RTPROT_STATIC, Scope: unix.RT_SCOPE_LINK, Type: unix.RTN_UNICAST}
	if err := add(routing, unix.RTM_NEWROUTE, route, unix.RTA_OIF, binary.NativeEndian.AppendUint32(nil, loopbackIndex)); err != nil {
		return fmt.Errorf("cannot add a default route: %w", err)
	}
	address := unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: 32, Index: loopbackIndex}
	if err := add(routing, unix.RTM_NEWADDR, address, unix.IFA_LOCAL, sourceAddress.AsSlice()); err != nil {
		return fmt.Errorf("cannot add an address: %w", err)
	}
	return nil
}

// add sends a request that has one attribute.
func add(conn *netlink.Conn, kind netlink.HeaderType, header any, attribute uint16, value []byte) error {
	data, _ := binary.Append(nil, binary.NativeEndian, header)                                   // it has a fixed size
	encoded, _ := netlink.MarshalAttributes([]netlink.Attribute{{Type: attribute, Data: value}}) // it is short
	_, err := conn.Execute(netlink.Message{
		Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Acknowledge | netlink.Create | netlink.Excl},
		Data:   append(data, encoded...),
	})
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

// addRules redirects by destination, so that the sandbox's own servers keep their ports.
func addRules() error {
	own, err := ownAddresses()
	if err != nil {
		return err
	}
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Name: "bulkhead", Family: nftables.TableFamilyIPv4})
	conn.FlushTable(table)
	chain := conn.AddChain(&nftables.Chain{
		Name: "output", Table: table, Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest,
	})
	rule := func(parts ...[]expr.Any) {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(parts...)})
	}
	const destinationAddress, destinationPort = 16, 2 // offsets in their headers
	accept := []expr.Any{&expr.Verdict{Kind: expr.VerdictAccept}}
	redirect := []expr.Any{
		&expr.Immediate{Register: 1, Data: binary.BigEndian.AppendUint16(nil, listenAddress.Port())},
		&expr.Redir{RegisterProtoMin: 1},
	}
	rule(headerHas(expr.PayloadBaseNetworkHeader, destinationAddress, 127), accept)
	for _, addr := range append(own, sourceAddress) {
		rule(headerHas(expr.PayloadBaseNetworkHeader, destinationAddress, addr.AsSlice()...), accept)
	}
	rule(protocolIs(unix.IPPROTO_TCP), redirect)
	rule(protocolIs(unix.IPPROTO_UDP), headerHas(expr.PayloadBaseTransportHeader, destinationPort, 0, 53), redirect)
	return conn.Flush()
}

func headerHas(header expr.PayloadBase, offset uint32, value ...byte) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: header, Offset: offset, Len: uint32(len(value))},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value},
	}
}

func protocolIs(protocol byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{protocol}}}
}

// ownAddresses are the IPv4 addresses of this network namespace.
func ownAddresses() (own []netip.Addr, err error) {
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().Is4() {
			own = append(own, prefix.Addr())
		}
	}
	return own, err
}

func isRedirected() bool {
	own, _ := ownAddresses() // where they cannot be listed, none can have been added
	return slices.Contains(own, sourceAddress)
}

// originalDestination is where a program meant to connect, if the kernel redirected it.
func originalDestination(conn *net.TCPConn) (to netip.AddrPort, redirected bool) {
	var address [unix.SizeofSockaddrInet4]byte
	size, errno := uint32(len(address)), unix.EBADF
	raw, _ := conn.SyscallConn() // fails only for a nil connection
	_ = raw.Control(func(fd uintptr) {
		_, _, errno = unix.RawSyscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_IP, unix.SO_ORIGINAL_DST, uintptr(unsafe.Pointer(&address)), uintptr(unsafe.Pointer(&size)), 0)
	})
	to = netip.AddrPortFrom(netip.AddrFrom4([4]byte(address[4:8])), binary.BigEndian.Uint16(address[2:4]))
	return to, errno == 0 && to != listenAddress
}
