//go:build cluster

package cluster

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

const rootOnNode1 = "MUSTER_ADDR=node1:7000"

func networkDoc(t *testing.T, heading string) []string {
	t.Helper()
	return documented(t, "networking.md", heading)
}

// twoEach places two ranks on each host, so that rank 1 is beside the root.
func twoEach(hosts []*host) []*host {
	var placement []*host
	for _, h := range hosts {
		placement = append(placement, h, h)
	}
	return placement
}

// startRoot starts muster root and returns the variable that leads ranks to it.
func startRoot(h *host, script string) string {
	h.t.Helper()
	p := h.start(script)
	var token string
	p.await("token", func() bool {
		for line := range strings.Lines(p.output()) {
			if strings.HasPrefix(line, "muster://") && strings.HasSuffix(line, "\n") {
				token = strings.TrimSpace(line)
			}
		}
		return token != ""
	})
	return "MUSTER_ID=" + token
}

func wantAddresses(t *testing.T, formed []Event, within string) {
	t.Helper()
	for _, e := range formed {
		addr, err := netip.ParseAddrPort(e.Addr)
		if err != nil || !netip.MustParsePrefix(within).Contains(addr.Addr().WithZone("")) {
			t.Errorf("rank %d is at %s, want an address in %s", e.Rank, e.Addr, within)
		}
	}
}

// refuseDialsFromNode1 leaves it to others to open the links to node1's ranks.
// Either end may open a link, which would hide a bad address at one of them.
func refuseDialsFromNode1(hosts ...*host) {
	for _, h := range hosts {
		h.filter("ip saddr " + lanAddr(0) + " ct state new drop")
	}
}

// The interfaces of a typical GPU node, all listed before the one that works.
const decoys = `
ip link add veth0 type veth peer name veth1
ip address add 192.168.77.1/24 dev veth0
ip link set veth0 up

ip link add docker0 up type bridge
ip address add 172.17.0.1/16 dev docker0
ip link add veth2 up master docker0 type veth peer name veth3
ip link set veth3 up

ip link add ib0 up type veth peer name ib1
ip link set ib1 up

echo 127.0.1.1 "$(hostname)" >>/etc/hosts
`

func decoyedHosts(t *testing.T, n int) []*host {
	t.Helper()
	hosts := newHosts(t, n)
	for _, h := range hosts {
		h.run(decoys)
	}
	return connect(hosts)
}

func TestDecoys(t *testing.T) {
	for name, script := range map[string]string{
		"no settings":     "./app",
		"all but docker0": networkDoc(t, "Choosing an interface")[0],
		"exact name":      "NCCL_SOCKET_IFNAME==eth0 ./app",
	} {
		t.Run(name, func(t *testing.T) {
			hosts := decoyedHosts(t, 3)
			refuseDialsFromNode1(hosts[1:]...)
			wantAddresses(t, startRanks(twoEach(hosts), script, rootOnNode1).completes(6, 1)[2:], "10.0.0.0/24")

			root := startRoot(hosts[0], strings.Replace(script, "./app", "muster root", 1))
			wantAddresses(t, startRanks(twoEach(hosts), script, root).completes(6, 1), "10.0.0.0/24")
		})
	}
}

// The root is on a management network, and the ranks are told to use another.
func TestSecondNetwork(t *testing.T) {
	hosts := newHosts(t, 2)
	fabric := newNetwork(t)
	for i, h := range hosts {
		fabric.plug(h, "ib0", fmt.Sprintf("10.9.0.%d/24", i+1))
		h.resolve(h.name, "127.0.1.1")
	}
	connect(hosts)
	wantAddresses(t, startRanks(twoEach(hosts), "./app", rootOnNode1).completes(4, 1)[2:], "10.0.0.0/24")
	wantAddresses(t, startRanks(twoEach(hosts), "./app", rootOnNode1, "NCCL_SOCKET_IFNAME=ib").completes(4, 1), "10.9.0.0/24")
}

// A head node knows its own name by an outside address, which no other host reaches.
func TestRootHostWithTwoAddresses(t *testing.T) {
	hosts := newHosts(t, 2)
	newNetwork(t).plug(hosts[0], "wan0", "192.168.9.1/24")
	hosts[0].resolve("node1", "192.168.9.1")
	refuseDialsFromNode1(connect(hosts)[1])
	startRanks(twoEach(hosts), "./app", rootOnNode1).completes(4, 1)
}

func TestLoopbackJobStaysOnLoopback(t *testing.T) {
	h := connect(newHosts(t, 1))[0]
	app, finish := longApp(t)
	j := startRanks([]*host{h, h}, app, "MUSTER_ADDR=localhost:7000")
	j.forms(0)
	for line := range strings.Lines(h.run("ss -Hltn")) {
		if !strings.HasPrefix(strings.Fields(line)[3], "127.") {
			t.Errorf("listening beyond loopback: %s", line)
		}
	}
	finish()
	wantAddresses(t, j.completes(2, 1), "127.0.0.0/8")
}

func TestOpenRootWarns(t *testing.T) {
	j := startRanks(connect(newHosts(t, 2)), "./app", rootOnNode1, "MUSTER_SECRET=")
	j.completes(2, 1)
	j[0].says("anyone")
}

func TestRootBehindARouter(t *testing.T) {
	hosts, router := newHosts(t, 3), newHost(t, "router")
	router.run("echo 1 >/proc/sys/net/ipv4/ip_forward")
	for i, h := range hosts {
		subnet := newNetwork(t)
		subnet.plug(router, fmt.Sprint("eth", i), fmt.Sprintf("10.%d.0.254/24", i))
		subnet.plug(h, "eth0", fmt.Sprintf("10.%d.0.1/24", i))
		h.run(fmt.Sprintf("ip route add default via 10.%d.0.254", i))
	}
	startRanks(twoEach(hosts), "./app", "NCCL_COMM_ID=10.0.0.1:7000").completes(6, 1)
}

func TestIPv6Only(t *testing.T) {
	hosts, lan := newHosts(t, 3), newNetwork(t)
	for i, h := range hosts {
		lan.plug(h, "eth0", fmt.Sprintf("fd00::%d/64", i+1))
		h.run(fmt.Sprintf("ip address add fe80::%d/64 dev eth0", i+1))
	}
	hosts[0].resolve("node1", "127.0.1.1")
	hosts[1].resolve("node1", "fd00::1")
	hosts[2].resolve("node1", "fd00::1")
	wantAddresses(t, startRanks(twoEach(hosts), networkDoc(t, "IPv6")[0]).completes(6, 1), "fd00::/64")
	startRanks(twoEach(hosts), "./app", rootOnNode1).completes(6, 1)
	hosts[0].resolve("node1", "::1")
	startRanks(twoEach(hosts), "./app", rootOnNode1, "NCCL_SOCKET_FAMILY=AF_INET6").completes(6, 1)
	startRanks(twoEach(hosts), "./app", startRoot(hosts[0], "muster root")).completes(6, 1)
}

// The link has another name and index on each host, where its name and index on
// the other hosts belong to interfaces that lead nowhere.
func TestLinkLocal(t *testing.T) {
	hosts, lan := newHosts(t, 3), newNetwork(t)
	for i, h := range hosts {
		for k := range hosts {
			link := lan
			if k != i {
				link = newNetwork(t)
			}
			link.plug(h, fmt.Sprint("eth", k), fmt.Sprintf("fe80::%d:%d/64", (k-i+3)%3, i+1))
		}
		h.env = append(h.env, fmt.Sprint("LINK=eth", i))
	}
	wantAddresses(t, startRanks(twoEach(hosts), networkDoc(t, "IPv6")[1]).completes(6, 1), "fe80::/64")
}

// The root is on IPv4, and the fabric has only link-local addresses.
func TestLinkLocalFabric(t *testing.T) {
	hosts, fabric := connect(newHosts(t, 2)), newNetwork(t)
	for i, h := range hosts {
		fabric.plug(h, fmt.Sprint("ib", i), fmt.Sprintf("fe80::%d/64", i+1))
	}
	wantAddresses(t, startRanks(twoEach(hosts), "./app", rootOnNode1, "NCCL_SOCKET_IFNAME=ib").completes(4, 1), "fe80::/64")
}

func TestFirewall(t *testing.T) {
	hosts, doc := connect(newHosts(t, 3)), networkDoc(t, "Firewalls")
	for _, h := range hosts {
		h.write("rules.nft", doc[0])
		h.run("nft -f rules.nft")
	}
	startRanks(twoEach(hosts), doc[1]).completes(6, 1)

	full := startRanks([]*host{hosts[0], hosts[0]}, "./app", "MUSTER_ADDR=node1:7001", "MUSTER_PORTS=7001")
	full[0].failsSaying("7001")
}

// Ranks 1 and 2 are each behind a gateway of their own, at the same private
// address, so that neither reaches the other except through a forwarded port.
func TestNAT(t *testing.T) {
	public := connect([]*host{newHost(t, "node1"), newHost(t, "gateway1"), newHost(t, "gateway2")})
	j := job{public[0].start("./app", append(rankEnv(0, 3), "MUSTER_ADDR=10.0.0.1:7000")...)}
	for rank := 1; rank <= 2; rank++ {
		gateway, h, private := public[rank], newHost(t, fmt.Sprint("inside", rank)), newNetwork(t)
		private.plug(gateway, "eth1", "192.168.1.1/24")
		private.plug(h, "eth0", "192.168.1.2/24")
		h.run("ip route add default via 192.168.1.1")
		gateway.run(`echo 1 >/proc/sys/net/ipv4/ip_forward
			nft 'add table nat
			add chain nat in { type nat hook prerouting priority -100; }
			add chain nat out { type nat hook postrouting priority 100; }
			add rule nat in iif eth0 tcp dport 17100 dnat to 192.168.1.2:7100
			add rule nat out oif eth0 masquerade'`)
		j = append(j, h.start(networkDoc(t, "NAT")[0], append(rankEnv(rank, 3), "MUSTER_ADDR=10.0.0.1:7000", "GATEWAY="+lanAddr(rank))...))
	}
	if addr := j.completes(3, 1)[2].Addr; addr != "10.0.0.3:17100" {
		t.Errorf("rank 2 is at %s, want its gateway's forwarded port", addr)
	}
}

// The root and two ranks are behind a gateway that forwards only from the outside.
func TestRootBehindNAT(t *testing.T) {
	public := connect([]*host{newHost(t, "gateway"), newHost(t, "outside")})
	inside, private := newHost(t, "inside"), newNetwork(t)
	private.plug(public[0], "eth1", "192.168.1.1/24")
	private.plug(inside, "eth0", "192.168.1.2/24")
	inside.run("ip route add default via 192.168.1.1")
	public[0].run(`echo 1 >/proc/sys/net/ipv4/ip_forward
		nft 'add table nat
		add chain nat in { type nat hook prerouting priority -100; }
		add chain nat out { type nat hook postrouting priority 100; }
		add rule nat in iif eth0 tcp dport 7000-7101 dnat to 192.168.1.2
		add rule nat out oif eth0 masquerade'`)
	inside.env = append(inside.env, "MUSTER_ADVERTISE="+lanAddr(0), "MUSTER_PORTS=7100-7101")
	for _, tcpOnly := range []string{"MUSTER_TCP_ONLY=0", "MUSTER_TCP_ONLY=1"} {
		startRanks([]*host{inside, inside, public[1]}, "./app", "MUSTER_ADDR="+lanAddr(0)+":7000", tcpOnly).completes(3, 1)
	}
}

func TestHostWithoutIPv6IsToldSo(t *testing.T) {
	h := newHost(t, "node1")
	h.run("echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6")
	h.start("muster status", "MUSTER_ADDR=[::1]:7000").failsSaying("no IPv6 address")
	h.start("./app", append(rankEnv(0, 2), "MUSTER_ADDR=[::1]:7000")...).failsSaying("does not have the IPv6 address")

	// Rank 1 gives an address that rank 0 cannot dial, and cannot dial rank 0.
	hosts := connect([]*host{h, newHost(t, "node2")})
	hosts[1].env = append(hosts[1].env, "MUSTER_ADVERTISE=fd00::2")
	h.filter("ip saddr " + lanAddr(1) + " tcp dport != 7000 ct state new drop")
	h.env = append(h.env, "MUSTER_FAILURE_TIMEOUT=1s")
	lost := startRanks(hosts, "./app", rootOnNode1)[0].event(Lost, 0)
	if !strings.Contains(lost.Err, "no IPv6 address") || strings.Contains(lost.Err, "ports") || strings.Contains(lost.Err, "descriptors") || !slices.Equal(lost.Blamed, []int{0}) {
		t.Errorf("ranks %v are blamed: %s", lost.Blamed, lost.Err)
	}
}

// The ranks share a host's name and a port number, but no local socket.
func TestContainersOnOneHost(t *testing.T) {
	j := startRanks(twoEach(connect(newHosts(t, 2))), networkDoc(t, "Containers")[0], rootOnNode1, "MUSTER_PORTS=7100-7101")
	for _, e := range j.completes(4, 1) {
		if e.Local != 4 {
			t.Errorf("rank %d counts %d ranks on its host, want 4", e.Rank, e.Local)
		}
	}
}
