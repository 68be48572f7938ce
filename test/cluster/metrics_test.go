//go:build cluster

package cluster

import (
	"os/exec"
	"strings"
	"testing"
)

// scrapeScript needs no program beside bash.
const scrapeScript = `exec 3<>/dev/tcp/127.0.0.1/9400; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; sed '1,/^\r$/d' <&3`

func TestMetricsPassPromtool(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Fatalf("%v: run make test-cluster, which fetches it", err)
	}
	const (
		serving = " --metrics 127.0.0.1:9400"
		program = " muster bench --time 60s --ops barrier"
	)
	for name, scripts := range map[string][]string{
		"run": {"muster run -n 2" + serving + " --" + program},
		"root --nodes": {
			"muster root --listen :7000 --nodes 1:2" + serving,
			"MUSTER_FAILURE_TIMEOUT=3s muster run -n 2 --nodes 1:2 --restart all --vacancy-timeout 0 --addr 127.0.0.1:7000" + " --" + program,
		},
		"root": {
			"MUSTER_ID=muster://secret@127.0.0.1:7000 muster root" + serving,
			"export MUSTER_ID=muster://secret@127.0.0.1:7000 MUSTER_SIZE=1 MUSTER_RANK=0;" + program,
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, "node1")
			server := h.start(scripts[0])
			server.says("serving metrics")
			for _, script := range scripts[1:] {
				h.start(script)
			}
			var text string
			server.await("rank's calls", func() bool {
				text = h.run(scrapeScript)
				return strings.Contains(text, `muster_calls_total{op="barrier",rank="0"}`) && strings.Contains(text, "\nmuster_spares 0\n")
			})
			lint := exec.Command(promtool, "check", "metrics")
			lint.Stdin = strings.NewReader(text)
			if out, err := lint.CombinedOutput(); err != nil || len(out) > 0 {
				t.Errorf("%v: %s\n%s", err, out, text)
			}
		})
	}
}
