//go:build cluster

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// rootOn starts a root on the host at an index, and has the name "head" point there on
// the given hosts.
func rootOn(hosts []*host, index int, nodes string, knownTo []*host) *process {
	hosts[0].t.Helper()
	for _, h := range knownTo {
		h.run(fmt.Sprintf(`others=$(grep -vw head /etc/hosts); printf '%%s\n%s head\n' "$others" >/etc/hosts`, lanAddr(index)))
	}
	p := hosts[index].start("muster root --listen 0.0.0.0:29400 --nodes " + nodes)
	p.says("listening at")
	return p
}

// work waits until the launchers, with a rank each, are all of an epoch after the given
// one, and returns what their ranks have said of it.
func work(after uint64, launchers ...*process) (events []Event) {
	launchers[0].t.Helper()
	for _, p := range launchers {
		fits := func(e Event) bool { return e.Epoch > after && e.Size == len(launchers) }
		p.await(fmt.Sprintf("epoch of %d after epoch %d", len(launchers), after), func() bool { return slices.ContainsFunc(p.events(Formed), fits) })
		all := p.events(Formed)
		events = append(events, all[slices.IndexFunc(all, fits)])
	}
	return events
}

func TestNoMachineIsSpecial(t *testing.T) {
	t.Parallel()
	hosts := connect(newHosts(t, 6))
	app, finish := longApp(t)
	start := func(index int) *process {
		return hosts[index].start("muster run -n 1 --nodes 2:4 --addr head:29400 --vacancy-timeout 1s --max-restarts 0 -- "+app+" -resizes", shortTimeout)
	}
	rootOn(hosts, 0, "2:4", hosts)
	a, b := start(2), start(3)
	first := work(0, a, b)
	c := start(4)
	joined := work(first[0].Epoch, a, b, c)
	hosts[2].run("ip link set eth0 down")
	epoch := work(joined[0].Epoch, b, c)[0].Epoch

	hosts[0].run("ip link set eth0 down")
	root := rootOn(hosts, 1, "2:4", hosts)
	root.says("a new root has taken the job over")
	d := start(5)
	third := work(epoch, b, c, d)
	check(t, b.cmd.Process.Signal(syscall.SIGTERM))
	last := work(third[0].Epoch, c, d)
	if third[0].Since != first[1].Since || last[0].Since != joined[2].Since || last[1].Since != third[2].Since {
		t.Errorf("a survivor has been started again: %+v, %+v, %+v, %+v", first, joined, third, last)
	}
	finish()
	for _, p := range []*process{c, d, root} {
		p.succeeds()
		p.says("with the launcher on node3 pid")
	}
}

func TestPyTorchRestartsAtEachSize(t *testing.T) {
	t.Parallel()
	hosts := withTrainingScript(connect(newHosts(t, 5)))
	start := func(index int) *process {
		return hosts[index].start("muster run -n 1 --nodes 2:4 --addr head:29400 --vacancy-timeout 2s --restart all --max-restarts 0 -- python3 train.py")
	}
	trains := func(times int, p *process) {
		t.Helper()
		p.await(fmt.Sprint("start number ", times), func() bool { return strings.Count(p.output(), "is training") == times })
	}
	root := rootOn(hosts, 0, "2:4", hosts)
	a := start(2)
	root.says("has checked in")
	b := start(3)
	trains(1, b)
	root.kill()
	root = rootOn(hosts, 1, "2:4", hosts)
	c := start(4)
	trains(2, b)
	trains(1, c)
	c.says("rank 2 is training")
	a.kill()
	trains(3, b)
	trains(2, c)
	hosts[4].run("touch finish")
	for _, p := range []*process{b, c, root} {
		p.succeeds()
		p.says("attempt 2 has 2 ranks on 2 of 4 hosts, with rank 0 on node4")
	}
	b.says("rank 0 got 3 after 0 restarts")
	c.says("rank 1 got 3 after 0 restarts")
}

// The far side of the partition has enough machines for a job, and a root: the first, with
// only launchers that were waiting, or a second, with one of the members too.
func TestAPartitionNeverGivesTwoJobs(t *testing.T) {
	for _, restart := range []string{"failed", "all"} {
		for _, secondRoot := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, second root %v", restart, secondRoot), func(t *testing.T) {
				t.Parallel()
				hosts := connect(newHosts(t, 5))
				app, finish := longApp(t)
				start := func(index int) *process {
					return hosts[index].start("muster run -n 1 --nodes 1:2 --addr head:29400 --vacancy-timeout 2s --node-timeout 15s --restart "+restart+" -- "+app+" -resizes", shortTimeout)
				}
				old := rootOn(hosts, 0, "1:2", hosts)
				a, b := start(2), start(3)
				epoch := work(0, a, b)[0].Epoch
				surplus := start(4)
				surplus.says("waiting until one goes")

				near, far, stranded := []int{1, 2, 3}, []int{0, 4}, []*process{surplus, old}
				if secondRoot {
					near, far, stranded = []int{0, 2}, []int{1, 3, 4}, []*process{surplus, b}
				}
				cut(hosts, near, far)
				var root *process
				var survivors []*process
				if secondRoot {
					stranded = append(stranded, rootOn(hosts, 1, "1:2", hosts[3:]))
					root, survivors = old, []*process{a}
					work(epoch, a)
				} else {
					root, survivors = rootOn(hosts, 1, "1:2", hosts[1:4]), []*process{a, b}
					root.says("a new root has taken the job over")
				}
				for _, p := range stranded {
					p.failsSaying("the job failed")
					if slices.ContainsFunc(p.events(Formed), func(e Event) bool { return e.Epoch > epoch || p == surplus }) {
						t.Errorf("%s\nhas been in an epoch of its own", p.name)
					}
				}
				surplus.says("where the job may be going on")
				finish()
				for _, p := range append(survivors, root) {
					p.succeeds()
				}
			})
		}
	}
}

// cut has the hosts at two sets of indexes drop each other's packets.
func cut(hosts []*host, some, others []int) {
	for _, sides := range [][2][]int{{some, others}, {others, some}} {
		var rules []string
		for _, index := range sides[1] {
			rules = append(rules, "ip saddr "+lanAddr(index)+" drop")
		}
		for _, index := range sides[0] {
			hosts[index].filter(rules...)
		}
	}
}
