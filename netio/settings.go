package netio

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/muster/muster/messages"
)

// Settings say where an endpoint listens and how it reaches others. With the
// zero value it listens on the local address that reaches the root, at a port
// that the system picks.
type Settings struct {
	// Interfaces narrows the candidate interfaces, as NCCL_SOCKET_IFNAME does:
	// comma-separated name prefixes, excluded after a leading ^, exact after a
	// leading =. No match is an error.
	Interfaces string
	// Family narrows the candidate addresses to IPv4 or IPv6.
	Family Family
	// Listen is an IP address or ip:port to listen on, overriding the choice.
	Listen string
	// Advertise is the host or host:port that others dial, if that is not where
	// the endpoint listens, as behind NAT. An endpoint that sets it looks for the
	// root on its own host first.
	Advertise string
	// Ports is the range to listen in, for firewalls.
	Ports PortRange
	// TCPOnly keeps endpoints on one host from using Unix sockets and shared memory.
	TCPOnly bool
	// Transport replaces the operating system's sockets. Under an encrypted ID, it
	// carries TLS.
	Transport Transport
}

// Family is an address family. The zero value allows both.
type Family int

// The address families.
const (
	IPv4 Family = 4
	IPv6 Family = 6
)

// PortRange includes both ends. The zero value leaves the port to the system.
type PortRange struct{ First, Last int }

func (s Settings) check() error {
	if s.Family != 0 && s.Family != IPv4 && s.Family != IPv6 {
		return fmt.Errorf("the address family is %d: want IPv4 or IPv6", s.Family)
	}
	if p := s.Ports; p != (PortRange{}) && (p.First < 1 || p.Last < p.First || p.Last > 65535) {
		return fmt.Errorf("the port range %d-%d is not within 1-65535", p.First, p.Last)
	}
	host, _, err := splitOptionalPort(s.Listen)
	if _, notIP := netip.ParseAddr(host); err != nil || host != "" && notIP != nil {
		return fmt.Errorf("the listen address %q is neither an IP address nor an ip:port", s.Listen)
	}
	if host, _, err := splitOptionalPort(s.Advertise); err != nil || host != "" && !isDialable(host) {
		return fmt.Errorf("the advertised address %q is no host or host:port that another host could dial", s.Advertise)
	}
	_, err = parseInterfaceFilter(s.Interfaces)
	return err
}

func isDialable(host string) bool {
	ip, _ := netip.ParseAddr(host)
	_, err := messages.NewID(net.JoinHostPort(host, "1"), "")
	return err == nil && !ip.IsUnspecified() && ip.Zone() == ""
}

// network returns the network on which to dial or listen at a host:port.
func (s Settings) network(hostPort string) string {
	host, _, _ := net.SplitHostPort(hostPort)
	if _, err := netip.ParseAddr(host); err == nil || s.Family == 0 {
		return "tcp"
	}
	return "tcp" + strconv.Itoa(int(s.Family))
}

func (s Settings) loopback() string {
	if s.Family == IPv6 {
		return "::1"
	}
	return "127.0.0.1"
}
