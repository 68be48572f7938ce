//go:build cluster

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const shortTimeout = "MUSTER_FAILURE_TIMEOUT=3s"

func dropFrom(index int) string { return "ip saddr " + lanAddr(index) + " drop" }

func TestBlockedPairIsNamed(t *testing.T) {
	for _, verdict := range []string{"drop", "reject with tcp reset"} {
		t.Run(verdict, func(t *testing.T) {
			t.Parallel()
			hosts := connect(newHosts(t, 4))
			hosts[1].filter("ip saddr " + lanAddr(3) + " meta l4proto tcp " + verdict)
			hosts[3].filter("ip saddr " + lanAddr(1) + " meta l4proto tcp " + verdict)
			j := startRanks(hosts, "./app", rootOnNode1, shortTimeout, "MUSTER_PORTS=7100")
			for _, p := range j {
				e := p.event(Lost, 0)
				tried := strings.Contains(e.Err, lanAddr(1)+":7100") || strings.Contains(e.Err, lanAddr(3)+":7100")
				if !slices.Equal(e.Blamed, []int{1, 3}) || !tried {
					t.Errorf("rank %d blames %v, want ranks 1 and 3 and the address tried: %s", e.Rank, e.Blamed, e.Err)
				}
			}
			for _, p := range j {
				p.failsSaying("giving up")
			}
		})
	}
}

// Every rank must name the one that was cut off. A link that fails between two
// live ranks names both, so where some packets still pass, one more may be named.
func TestPartitionHeals(t *testing.T) {
	const others = "iifname eth0 drop"
	for name, c := range map[string]struct {
		cut              int
		atCut, elsewhere string
		maxBlamed        int
	}{
		"both ways":    {2, others, dropFrom(2), 1},
		"the root too": {0, others, dropFrom(0), 1},
		"cannot speak": {2, "", dropFrom(2), 1},
		"cannot hear":  {2, others, "", 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hosts := connect(newHosts(t, 4))
			app, finish := longApp(t)
			j := startRanks(hosts, app, rootOnNode1, shortTimeout)
			j.forms(0)
			for i, h := range hosts {
				if i == c.cut {
					h.filter(c.atCut)
				} else {
					h.filter(c.elsewhere)
				}
			}
			for rank, p := range j {
				e := p.event(Lost, 0)
				if rank != c.cut && (!slices.Contains(e.Blamed, c.cut) || len(e.Blamed) > c.maxBlamed) {
					t.Errorf("rank %d blames %v, want rank %d: %s", rank, e.Blamed, c.cut, e.Err)
				}
			}
			for _, h := range hosts {
				h.filter()
			}
			epoch := j.forms(1)
			finish()
			wantNoRestarts(t, j.completes(4, epoch))
		})
	}
}

func wantNoRestarts(t *testing.T, formed []Event) {
	t.Helper()
	for _, e := range formed {
		if e.Since != 1 {
			t.Errorf("rank %d has been a member only since epoch %d", e.Rank, e.Since)
		}
	}
}

func lose(percent int) string {
	return fmt.Sprintf("iifname eth0 meta l4proto tcp numgen random mod 100 < %d counter drop", percent)
}

func TestLightPacketLossAccusesNobody(t *testing.T) {
	t.Parallel()
	hosts := connect(newHosts(t, 4))
	for _, h := range hosts {
		h.filter(lose(3))
	}
	app, finish := longApp(t)
	j := startRanks(hosts, app, rootOnNode1)
	j.forms(0)
	hosts[2].run(`until nft list ruleset | grep -Eq 'packets ([2-9][0-9]|[0-9]{3,}) '; do sleep 0.1; done`)
	finish()
	j.completes(4, 1)
}

func TestHeavyPacketLossHeals(t *testing.T) {
	t.Parallel()
	hosts := connect(newHosts(t, 4))
	app, finish := longApp(t)
	j := startRanks(hosts, app, rootOnNode1, shortTimeout)
	j.forms(0)
	hosts[2].filter(lose(95))
	for rank, p := range j {
		if e := p.event(Lost, 0); rank != 2 && !slices.Contains(e.Blamed, 2) {
			t.Errorf("rank %d blames %v, want rank 2: %s", rank, e.Blamed, e.Err)
		}
	}
	hosts[2].filter()
	epoch := j.forms(1)
	finish()
	wantNoRestarts(t, j.completes(4, epoch))
}
