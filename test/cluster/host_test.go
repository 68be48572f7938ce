//go:build cluster

package cluster

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// boot is a host's first process. It ends with its standard input, even if the
// test crashes, and the kernel then removes the host and all that runs on it.
// Names come from the host's own /etc/hosts, never from DNS.
const boot = `
mount --make-rprivate /
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
echo 'hosts: files' >nsswitch.conf
echo '127.0.0.1 localhost' >hosts
mount --bind nsswitch.conf /etc/nsswitch.conf
mount --bind hosts /etc/hosts
hostname "$0"
ip link set lo up
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
echo up
read -r
`

// host is a machine with its own network, name and processes. It shares files
// with the others, except for /run and /etc/hosts.
type host struct {
	t    *testing.T
	name string
	dir  string   // where commands run; the probe is ./app there
	pid  int      // of its first process
	env  []string // of every command
}

func newHost(t *testing.T, name string) *host {
	t.Helper()
	h := &host{t: t, name: name, dir: t.TempDir(), env: []string{
		"PATH=" + binDir + ":/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/run", "TMPDIR=/run", "MUSTER_SECRET=cluster-test",
	}}
	check(t, os.Symlink(filepath.Join(binDir, "probe"), filepath.Join(h.dir, "app")))

	first := exec.Command("bash", "-ec", boot, name)
	first.Dir, first.Env, first.Stderr = h.dir, h.env, os.Stderr
	first.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWNS | unix.CLONE_NEWPID}
	power, err := first.StdinPipe()
	check(t, err)
	console, err := first.StdoutPipe()
	check(t, err)
	check(t, first.Start())
	t.Cleanup(func() {
		_ = power.Close()
		_ = first.Wait() // read fails at the end of its input
	})
	if _, err := bufio.NewReader(console).ReadString('\n'); err != nil {
		t.Fatalf("%s did not boot: %v", name, err)
	}
	h.pid = first.Process.Pid
	return h
}

// in returns the same host, for use in a subtest.
func (h host) in(t *testing.T) *host {
	h.t = t
	return &h
}

// launch starts cmd on the host, as a child of the test that it can signal.
func (h *host) launch(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		if err := h.enter(); err != nil {
			started <- fmt.Errorf("entering %s: %w", h.name, err)
			return
		}
		started <- cmd.Start()
	}()
	return <-started
}

// enter moves the calling thread into the host's namespaces.
func (h *host) enter() error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	for _, kind := range []string{"net", "uts", "pid", "mnt"} { // mnt replaces /proc, so it is last
		ns, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", h.pid, kind))
		if err != nil {
			return err
		}
		err = unix.Setns(int(ns.Fd()), 0)
		_ = ns.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// run runs a script that must succeed, and returns its output.
func (h *host) run(script string) string {
	h.t.Helper()
	p := h.start(script)
	p.succeeds()
	return p.output()
}

func (h *host) write(name, content string) {
	h.t.Helper()
	check(h.t, os.WriteFile(filepath.Join(h.dir, name), []byte(content), 0o600))
}

// resolve adds a name to the host's /etc/hosts.
func (h *host) resolve(name, addr string) {
	h.t.Helper()
	h.run(fmt.Sprintf("echo %s %s >>/etc/hosts", addr, name))
}

// filter replaces the host's firewall with rules for incoming packets.
func (h *host) filter(rules ...string) {
	h.t.Helper()
	h.write("rules.nft", "flush ruleset\ntable inet test {\nchain input {\ntype filter hook input priority 0\n"+strings.Join(rules, "\n")+"\n}\n}\n")
	h.run("nft -f rules.nft")
}

// network is an Ethernet switch.
type network struct {
	bridge *host
	ports  int
}

func newNetwork(t *testing.T) *network {
	t.Helper()
	n := &network{bridge: newHost(t, "switch")}
	n.bridge.run("ip link add bridge0 up type bridge mcast_snooping 0")
	return n
}

// plug connects a new interface of h, with the given address and no other.
func (n *network) plug(h *host, device, prefix string) {
	h.t.Helper()
	n.ports++
	port := "port" + strconv.Itoa(n.ports)
	// Both ends are made in place, so the machine's own network never has them.
	cable := exec.Command("ip", "link", "add", device, "netns", strconv.Itoa(h.pid),
		"type", "veth", "peer", "name", port, "netns", strconv.Itoa(n.bridge.pid))
	if out, err := cable.CombinedOutput(); err != nil {
		h.t.Fatalf("%v: %v: %s", cable, err, out)
	}
	n.bridge.run("ip link set " + port + " master bridge0 up")
	h.run(fmt.Sprintf(`ip link set %[1]s addrgenmode none; ip address add %[2]s dev %[1]s; ip link set %[1]s up
		until ip link show %[1]s | grep -q 'state UP'; do sleep 0.05; done`, device, prefix))
}

// newHosts returns node1, node2 and so on, not yet connected.
func newHosts(t *testing.T, n int) []*host {
	t.Helper()
	hosts := make([]*host, n)
	for i := range hosts {
		hosts[i] = newHost(t, "node"+strconv.Itoa(i+1))
	}
	return hosts
}

// lanAddr is the address that connect gives to the host at an index.
func lanAddr(index int) string { return "10.0.0." + strconv.Itoa(index+1) }

// connect puts the hosts on one network, as eth0, and lets them know each other
// by name. A name that a host already knows keeps its address.
func connect(hosts []*host) []*host {
	hosts[0].t.Helper()
	lan := newNetwork(hosts[0].t)
	for i, h := range hosts {
		lan.plug(h, "eth0", lanAddr(i)+"/24")
		for j, other := range hosts {
			h.run(fmt.Sprintf("grep -qw %[2]s /etc/hosts || echo %[1]s %[2]s >>/etc/hosts", lanAddr(j), other.name))
		}
	}
	return hosts
}
