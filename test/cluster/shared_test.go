//go:build cluster

package cluster

import (
	"os"
	"testing"
)

// The benchmark checks every result. It has enough calls for boards, rings and pools.
func TestRanksThatCannotShareMemoryUseSockets(t *testing.T) {
	const bench = "muster bench --time 20ms --ops barrier,allreduce:8,broadcast:2MiB,roundtrip:8"
	check(t, os.Chmod(binDir, 0o755)) // for the other user
	for name, odd := range map[string]string{
		"another PID namespace": "unshare --pid --fork --mount-proc " + bench,
		"another user":          "setpriv --reuid 65534 --regid 65534 --clear-groups " + bench,
		"no /proc":              "unshare --mount sh -c 'mount -t tmpfs tmpfs /proc && exec " + bench + "'",
		"no file may grow":      "set -o pipefail; prlimit --fsize=0 " + bench + " 2>&1 | cat",
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, "node1")
			for _, scripts := range [][]string{{odd, bench}, {bench, odd}, {bench, bench, odd}} {
				var ranks job
				for rank, script := range scripts {
					ranks = append(ranks, h.start(script, append(rankEnv(rank, len(scripts)), "MUSTER_ADDR=127.0.0.1:7000")...))
				}
				for _, p := range ranks {
					p.succeeds()
				}
				ranks[0].says("roundtrip")
			}
		})
	}
}
