package netio

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// interfaceFilter is a list in the form of NCCL_SOCKET_IFNAME.
type interfaceFilter struct {
	names          []string
	exclude, exact bool
}

func parseInterfaceFilter(list string) (interfaceFilter, error) {
	var f interfaceFilter
	rest := strings.TrimSpace(list)
	if rest == "" {
		return f, nil
	}
	rest, f.exclude = strings.CutPrefix(rest, "^")
	rest, f.exact = strings.CutPrefix(rest, "=")
	for name := range strings.SplitSeq(rest, ",") {
		if name = strings.TrimSpace(name); strings.ContainsAny(name, "^=") {
			return f, fmt.Errorf("the interface list %q: ^ and = go once at its start, in that order", list)
		} else if name != "" {
			f.names = append(f.names, name)
		}
	}
	if f.names == nil {
		return f, fmt.Errorf("the interface list %q has no name", list)
	}
	return f, nil
}

func (f interfaceFilter) admits(name string) bool {
	listed := slices.ContainsFunc(f.names, func(n string) bool {
		return n == name || !f.exact && strings.HasPrefix(name, n)
	})
	return f.names == nil || listed != f.exclude
}

// candidate is one address of an interface that is up.
type candidate struct {
	name    string
	ip      netip.Addr
	carrier bool
}

// choose returns the address to listen on, and why. ToRoot is the one that
// reaches the root, if there is a root.
func (s Settings) choose(toRoot netip.Addr) (netip.Addr, string, error) {
	if toRoot.IsValid() && s.Interfaces == "" && s.inFamily(toRoot) {
		return toRoot, "it reaches the root", nil
	}
	all, err := localCandidates()
	if err != nil {
		return netip.Addr{}, "", fmt.Errorf("listing interfaces: %w", err)
	}
	return s.chooseAmong(all, toRoot)
}

func (s Settings) chooseAmong(all []candidate, toRoot netip.Addr) (netip.Addr, string, error) {
	filter, _ := parseInterfaceFilter(s.Interfaces)
	var names []string
	var eligible []candidate
	for _, c := range all {
		names = append(names, c.name)
		if !filter.admits(c.name) || !s.inFamily(c.ip) {
			continue
		}
		if c.ip == toRoot || c.ip.IsLoopback() && toRoot.IsLoopback() {
			return c.ip, "it is on " + c.name + " and reaches the root", nil
		}
		eligible = append(eligible, c)
	}
	if eligible == nil {
		return netip.Addr{}, "", fmt.Errorf("no interface that is up matches the list %q and has an address of the wanted family "+
			"(see MUSTER_SOCKET_IFNAME, MUSTER_SOCKET_FAMILY and their NCCL_ twins); those that are up: %s",
			s.Interfaces, strings.Join(slices.Compact(names), ", "))
	}
	best := slices.MinFunc(eligible, func(a, b candidate) int {
		return slices.Compare(a.drawbacks(toRoot), b.drawbacks(toRoot))
	})
	return best.ip, "it is on " + best.name + ", the best interface that is allowed", nil
}

// drawbacks orders candidates: first by whether other hosts can reach them, then
// as NCCL does.
func (c candidate) drawbacks(toRoot netip.Addr) []int {
	ncclOrder := 1
	for prefix, order := range map[string]int{"ib": 0, "docker": 2, "lo": 3, "virbr": 4} {
		if strings.HasPrefix(c.name, prefix) {
			ncclOrder = order
		}
	}
	one := func(b bool) int {
		if b {
			return 1
		}
		return 0
	}
	unroutable := cmp.Or(one(c.ip.IsLoopback()), one(!c.carrier))
	return []int{unroutable, one(c.ip.IsLinkLocalUnicast()), ncclOrder, one(c.ip.Is6() != toRoot.Is6())}
}

func (s Settings) inFamily(ip netip.Addr) bool {
	return s.Family == 0 || (s.Family == IPv4) == ip.Is4()
}

func localCandidates() ([]candidate, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var all []candidate
	for _, iface := range interfaces {
		addrs, err := iface.Addrs()
		if err != nil || iface.Flags&net.FlagUp == 0 {
			continue
		}
		for _, addr := range addrs {
			prefix, err := netip.ParsePrefix(addr.String())
			if err != nil {
				continue
			}
			ip := prefix.Addr()
			if ip.IsLinkLocalUnicast() {
				ip = ip.WithZone(iface.Name)
			}
			all = append(all, candidate{iface.Name, ip, iface.Flags&net.FlagRunning != 0})
		}
	}
	return all, nil
}
