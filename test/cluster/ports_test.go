//go:build cluster

package cluster

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
)

func limitPorts(h *host, count int) {
	h.t.Helper()
	h.run(fmt.Sprintf("echo 40000 %d >/proc/sys/net/ipv4/ip_local_port_range", 40000+count-1))
}

// Two tests of test/api make 10,000 sends and 500 splits over TCP. Here
// they also run short of ports, which only a namespace can arrange.
func TestWorksWith200PortsAnd128Descriptors(t *testing.T) {
	h := newHost(t, "node1")
	if out, err := exec.Command("go", "test", "-c", "-o", filepath.Join(h.dir, "muster.test"), filepath.Join(checkout, "test/api")).CombinedOutput(); err != nil {
		t.Fatalf("go test -c: %v\n%s", err, out)
	}
	limitPorts(h, 200)
	for _, name := range []string{"TestManySendsAndSplitsStayFlat", "TestWorksWith128Descriptors"} {
		p := h.start("ulimit -n 128; ./muster.test -test.v -test.run " + name)
		p.succeeds()
		p.says("--- PASS: " + name)
	}
}

func TestTooFewPortsAreNamed(t *testing.T) {
	h := newHost(t, "node1")
	limitPorts(h, 1) // the connection to the root takes it, so none is left to listen on
	h.start("./app", append(rankEnv(0, 2), "MUSTER_ADDR=127.0.0.1:7000")...).failsSaying("ports")
}

func TestDialWithNoPortLeftIsNamed(t *testing.T) {
	h := newHost(t, "node1")
	limitPorts(h, 1) // rank 0's connection to the root takes it
	h.start("./app", append(rankEnv(0, 2), "MUSTER_ADDR=127.0.0.1:7000", "MUSTER_PORTS=7100")...)
	h.run("until ss -Hltn | grep -q :7100; do sleep 0.05; done")
	h.start("muster status", "MUSTER_ADDR=127.0.0.1:7000").failsSaying("out of local ports")
}
