package netio

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

var interfaceLists = map[string][]string{
	"":              {"eth0", "eth01", "eth1", "docker0", "lo"},
	"eth":           {"eth0", "eth01", "eth1"},
	"eth0":          {"eth0", "eth01"},
	"=eth0,eth1":    {"eth0", "eth1"},
	"^docker,lo":    {"eth0", "eth01", "eth1"},
	"^=eth0,docker": {"eth01", "eth1", "docker0", "lo"},
	"^ eth , lo,":   {"docker0"},
	"ETH":           {},
}

var badInterfaceLists = []string{"^", "=", "^=", ",", "=^eth0", "eth0,^lo", "^^lo"}

func TestInterfaceList(t *testing.T) {
	for list, want := range interfaceLists {
		filter, err := parseInterfaceFilter(list)
		got := slices.DeleteFunc(slices.Clone(interfaceLists[""]), func(name string) bool { return !filter.admits(name) })
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q admits %v, %v; want %v", list, got, err, want)
		}
	}
	for _, list := range badInterfaceLists {
		if _, err := parseInterfaceFilter(list); err == nil {
			t.Errorf("%q was accepted", list)
		}
	}
}

func FuzzInterfaceList(f *testing.F) {
	for list := range interfaceLists {
		f.Add(list, "eth0")
	}
	for _, list := range badInterfaceLists {
		f.Add(list, "lo")
	}
	f.Fuzz(func(t *testing.T, list, name string) {
		filter, err := parseInterfaceFilter(list)
		if err != nil || strings.TrimSpace(list) == "" {
			return
		}
		for _, listed := range filter.names {
			if listed == "" || filter.admits(listed) == filter.exclude {
				t.Fatalf("%q gets its own entry %q wrong", list, listed)
			}
		}
		if !filter.exclude {
			opposite, err := parseInterfaceFilter("^" + strings.TrimSpace(list))
			if err != nil || opposite.admits(name) == filter.admits(name) {
				t.Fatalf("%q and its negation agree on %q: %v", list, name, err)
			}
		}
	})
}

func TestChoiceOfInterface(t *testing.T) {
	ip := netip.MustParseAddr
	host := []candidate{
		{"lo", ip("127.0.0.1"), true},
		{"lo", ip("::1"), true},
		{"veth0", ip("192.168.77.1"), false},
		{"virbr0", ip("192.168.122.1"), true},
		{"docker0", ip("172.17.0.1"), true},
		{"ib0", ip("fe80::1%ib0"), true},
		{"eth0", ip("fd00::1"), true},
		{"eth0", ip("10.0.0.1"), true},
		{"eth1", ip("10.1.0.1"), true},
		{"ib1", ip("10.9.0.1"), true},
	}
	for name, c := range map[string]struct {
		list         string
		family       Family
		toRoot, want string
	}{
		"InfiniBand first":            {"", 0, "", "10.9.0.1"},
		"then any other, on IPv4":     {"^ib1", 0, "", "10.0.0.1"},
		"then Docker's":               {"^ib1,eth", 0, "", "172.17.0.1"},
		"anything before loopback":    {"lo,virbr", 0, "", "192.168.122.1"},
		"link-local before loopback":  {"lo,ib0,veth", 0, "", "fe80::1%ib0"},
		"routable before link-local":  {"", IPv6, "", "fd00::1"},
		"the route to the root":       {"^docker0", 0, "10.1.0.1", "10.1.0.1"},
		"a root on loopback":          {"^docker0", 0, "127.0.1.1", "127.0.0.1"},
		"a list without that route":   {"ib", 0, "10.0.0.1", "10.9.0.1"},
		"the family of that route":    {"eth0", 0, "fd01::1", "fd00::1"},
		"a family without that route": {"", IPv6, "10.0.0.1", "fd00::1"},
	} {
		toRoot, _ := netip.ParseAddr(c.toRoot)
		got, why, err := Settings{Interfaces: c.list, Family: c.family}.chooseAmong(host, toRoot)
		if err != nil || got != ip(c.want) || why == "" {
			t.Errorf("%s: got %v (%s), %v; want %s", name, got, why, err, c.want)
		}
	}
	for _, s := range []Settings{{Interfaces: "wlan"}, {Interfaces: "=eth"}, {Interfaces: "ib0", Family: IPv4}} {
		if got, _, err := s.chooseAmong(host, ip("10.0.0.1")); err == nil || !strings.Contains(err.Error(), "docker0, ib0, eth0, eth1") {
			t.Errorf("%+v: got %v, %v; want an error that lists the interfaces", s, got, err)
		}
	}
}
