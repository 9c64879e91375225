package rig

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
)

var (
	loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	// givenPorts keeps a port from going to a second program before the first has bound it.
	givenPorts sync.Map
)

// FreeAddress returns a loopback address for a child process to listen on. The port lies
// below the kernel's ephemeral range, where an outgoing connection could take it meanwhile.
func FreeAddress() (netip.AddrPort, error) {
	var lastErr error
	for range 1000 {
		address := netip.AddrPortFrom(loopback, 12000+rand.N[uint16](18000))
		listener, err := net.Listen("tcp", address.String())
		if err != nil {
			lastErr = err
			continue
		}
		_ = listener.Close()
		if _, given := givenPorts.LoadOrStore(address.Port(), true); !given {
			return address, nil
		}
	}
	return netip.AddrPort{}, &net.OpError{Op: "find a free port", Net: "tcp", Err: lastErr}
}

func freeAddressPair() (first, second netip.AddrPort, err error) {
	if first, err = FreeAddress(); err != nil {
		return first, second, err
	}
	second, err = FreeAddress()
	return first, second, err
}
