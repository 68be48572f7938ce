package netio

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/wire"
)

// Address says how to reach an endpoint. It comes from [Endpoint.Listen], and
// holds no secret.
type Address struct {
	// Endpoint is its [Endpoint.Number]. A dial reaches no other endpoint.
	Endpoint uint64
	// HostPort has no IPv6 zone, which would mean nothing on another host.
	HostPort string
	// BesideRoot means that the endpoint listens on all addresses of the root's
	// host, so that it is found wherever the root is.
	BesideRoot bool
}

// rootRoute is what the connection to the root has shown.
type rootRoute struct {
	local, remote netip.Addr
	// everywhere says that the root listens on all addresses.
	everywhere bool
}

func (e *Endpoint) noteRoute(toRoot net.Conn, hello *wire.Hello) {
	route := rootRoute{addrPortOf(toRoot.LocalAddr()).Addr(), addrPortOf(toRoot.RemoteAddr()).Addr(), hello.GetEverywhere()}
	e.routeMu.Lock()
	defer e.routeMu.Unlock()
	e.route = route
}

func addrPortOf(addr net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(addr.String())
	return netip.AddrPortFrom(parsed.Addr().Unmap(), parsed.Port())
}

// onRootHost reports whether the connection stayed on this host.
func (r rootRoute) onRootHost() bool { return r.local.IsLoopback() || r.local == r.remote }

// DialAddr returns the host:port at which this endpoint dials another over TCP.
func (e *Endpoint) DialAddr(to Address) string {
	e.routeMu.Lock()
	route, zone := e.route, cmp.Or(e.listenZone, e.route.local.Zone())
	e.routeMu.Unlock()
	target, err := netip.ParseAddrPort(to.HostPort)
	switch ip := target.Addr(); {
	case err != nil:
		return to.HostPort
	case to.BesideRoot && route.remote.IsValid():
		return netip.AddrPortFrom(route.remote, target.Port()).String()
	case ip.Is6() && ip.IsLinkLocalUnicast():
		// Link-local peers are on the link where this endpoint listens.
		return netip.AddrPortFrom(ip.WithZone(zone), target.Port()).String()
	}
	return to.HostPort
}

// splitOptionalPort reads a host or a host:port. A missing port is 0.
func splitOptionalPort(s string) (host string, port int, err error) {
	bare := s
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		bare = s[1 : len(s)-1]
	}
	if ip, err := netip.ParseAddr(bare); err == nil {
		return ip.String(), 0, nil
	}
	if !strings.Contains(s, ":") {
		return s, 0, nil
	}
	host, digits, err := net.SplitHostPort(s)
	n, portErr := strconv.ParseUint(digits, 10, 16)
	if err != nil || portErr != nil {
		return "", 0, fmt.Errorf("%q is neither a host nor a host:port", s)
	}
	return host, int(n), nil
}
