package netio

import (
	"net"
	"net/netip"
	"strings"
	"testing"
)

func routeFrom(local, remote string, everywhere bool) rootRoute {
	return rootRoute{netip.MustParseAddr(local), netip.MustParseAddr(remote), everywhere}
}

func TestSplitOptionalPort(t *testing.T) {
	for s, want := range map[string]struct {
		host string
		port int
	}{
		"": {}, ":7": {"", 7}, "node": {"node", 0}, "node:7": {"node", 7}, "::1": {"::1", 0}, "[::1]": {"::1", 0},
		"[::1]:7": {"::1", 7}, "fe80::1%ib0": {"fe80::1%ib0", 0}, "[fe80::1%ib0]:7": {"fe80::1%ib0", 7},
	} {
		if host, port, err := splitOptionalPort(s); err != nil || host != want.host || port != want.port {
			t.Errorf("%q: got %q, %d, %v; want %v", s, host, port, err, want)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, s := range map[string]Settings{
		"family":         {Family: 5},
		"9-8":            {Ports: PortRange{First: 9, Last: 8}},
		"1-65536":        {Ports: PortRange{First: 1, Last: 65536}},
		`"eth0"`:         {Listen: "eth0"},
		`"[::1]:65536"`:  {Listen: "[::1]:65536"},
		`"two words"`:    {Advertise: "two words"},
		`"0.0.0.0:7"`:    {Advertise: "0.0.0.0:7"},
		`"fe80::1%eth0"`: {Advertise: "fe80::1%eth0"},
		`"=^lo"`:         {Interfaces: "=^lo"},
	} {
		if err := s.check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error with %s", s, err, want)
		}
	}
}

func TestWhereARankListens(t *testing.T) {
	remote := routeFrom("10.0.0.2", "10.0.0.1", true)
	beside := routeFrom("127.0.0.1", "127.0.1.1", true)
	for name, c := range map[string]struct {
		settings   Settings
		route      rootRoute
		host, ip   string
		besideRoot bool
	}{
		"a remote root":            {Settings{}, remote, "10.0.0.2", "10.0.0.2", false},
		"a root on loopback":       {Settings{}, routeFrom("127.0.0.1", "127.0.0.1", false), "127.0.0.1", "127.0.0.1", false},
		"beside a public root":     {Settings{}, beside, "", "127.0.0.1", true},
		"beside, by a real name":   {Settings{}, routeFrom("10.0.0.1", "10.0.0.1", true), "", "10.0.0.1", true},
		"beside, behind NAT":       {Settings{Advertise: "gateway"}, beside, "", "127.0.0.1", false},
		"a listen address":         {Settings{Listen: "10.9.0.1"}, beside, "10.9.0.1", "10.9.0.1", false},
		"told to listen on all":    {Settings{Listen: "0.0.0.0:7"}, remote, "0.0.0.0", "10.0.0.2", false},
		"told only to take a port": {Settings{Listen: ":7"}, remote, "10.0.0.2", "10.0.0.2", false},
	} {
		plan, err := c.settings.planListening(c.route)
		if err != nil || plan.host != c.host || plan.ip.String() != c.ip || plan.besideRoot != c.besideRoot {
			t.Errorf("%s: got %+v, %v; want %+v", name, plan, err, c)
		}
	}
}

func TestWhereAPeerIsDialed(t *testing.T) {
	e := &Endpoint{route: routeFrom("fe80::2%eth3", "fe80::1%eth3", true)}
	for to, want := range map[Address]string{
		{HostPort: "10.0.0.3:7"}:                    "10.0.0.3:7",
		{HostPort: "gateway:7"}:                     "gateway:7",
		{HostPort: "[fe80::3]:7"}:                   "[fe80::3%eth3]:7",
		{HostPort: "[fe80::3%theirs]:7"}:            "[fe80::3%eth3]:7",
		{HostPort: "127.0.0.1:7", BesideRoot: true}: "[fe80::1%eth3]:7",
	} {
		if got := e.DialAddr(to); got != want {
			t.Errorf("%+v is dialed at %s, want %s", to, got, want)
		}
	}
}

func TestFullPortRangeIsNamed(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = taken.Close() }()
	port := int(addrPortOf(taken.Addr()).Port())
	if _, err := (Settings{Ports: PortRange{First: port, Last: port}}).listen("127.0.0.1", 0); err == nil || !strings.Contains(err.Error(), "are in use") {
		t.Errorf("got %v, want an error that says the range is full", err)
	}
}
