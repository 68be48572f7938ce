//go:build cluster

package cluster

import (
	"fmt"
	"testing"
)

// acrossHosts returns the command of one of three launchers, with two ranks each.
func acrossHosts(flags, program string) string {
	return "muster run -n 2 --nodes 3 --node-rank $NODE --addr node1:7000 " + flags + " -- " + program
}

// bothRanksForm waits until each of a launcher's two ranks has worked in an epoch.
func (p *process) bothRanksForm(epoch uint64) {
	p.t.Helper()
	p.await(fmt.Sprint("two ranks in epoch ", epoch), func() bool {
		ranks := 0
		for _, e := range p.events(Formed) {
			if e.Epoch == epoch {
				ranks++
			}
		}
		return ranks == 2
	})
}

func allForm(launchers job, epoch uint64) {
	launchers[0].t.Helper()
	for _, p := range launchers {
		p.bothRanksForm(epoch)
	}
}

func TestRunAcrossHosts(t *testing.T) {
	for _, e := range startNodes(decoyedHosts(t, 2), launcherDoc(t, "muster run")[0]).completes(4, 1) {
		if e.Local != 2 {
			t.Errorf("rank %d counts %d ranks on its host, want 2", e.Rank, e.Local)
		}
	}
}

func TestRunInAnIndexedJob(t *testing.T) {
	startNodes(connect(newHosts(t, 2)), "JOB_COMPLETION_INDEX=$NODE muster run -n 2 -- ./app", "MUSTER_SIZE=2", rootOnNode1).completes(4, 1)
}

func TestRunOnALinkLocalNetwork(t *testing.T) {
	hosts, lan := newHosts(t, 2), newNetwork(t)
	for i, h := range hosts {
		lan.plug(h, fmt.Sprint("eth", i), fmt.Sprintf("fe80::%d/64", i+1))
	}
	startNodes(hosts, `muster run -n 2 --nodes 2 --node-rank $NODE --addr "[fe80::1%eth$NODE]:7000" -- ./app`).completes(4, 1)
}

func TestRunBehindAFirewall(t *testing.T) {
	hosts := connect(newHosts(t, 3))
	for _, h := range hosts {
		h.write("rules.nft", networkDoc(t, "Firewalls")[0])
		h.run("nft -f rules.nft")
	}
	startNodes(hosts, acrossHosts("", "./app"), "MUSTER_PORTS=7100-7107").completes(6, 1)
}

func TestRunGivesUpBehindAFirewallThatAdmitsOnlyItsAddress(t *testing.T) {
	hosts := connect(newHosts(t, 3))
	for _, h := range hosts {
		h.filter("iif lo accept", "ct state established,related accept", "tcp dport 7000 accept", "meta l4proto tcp drop")
	}
	for _, p := range startNodes(hosts, acrossHosts("", "true"), shortTimeout) {
		p.failsSaying("10.0.0.")
		p.says("MUSTER_PORTS")
	}
}

func TestRunUnderGVisor(t *testing.T) {
	h := newHost(t, "node1")
	const sandbox = "runsc --network=none --ignore-cgroups --root /run/runsc do "
	p := h.start(sandbox + "muster run -n 2 --restart never -- " + binDir + "/probe")
	job{p}.completes(2, 1)

	// The fifo is open for as long as the rank, or its child, lives.
	for _, script := range []string{
		`muster run -n 1 -- sh -c 'exec 3>held; sleep 600 &' & cat held`,
		`muster run -n 1 -- sh -c 'exec sleep 600 >held' & exec 4<held; kill -KILL $!; cat <&4`,
	} {
		h.write("end.sh", "cd /dev/shm; mkfifo held; "+script)
		h.run(sandbox + "sh " + h.dir + "/end.sh")
	}
}

func TestRunKeepsWhatPythonPrintedBeforeACrash(t *testing.T) {
	newHost(t, "node1").start(`muster run -n 1 --restart never -- python3 -c 'import os; print("step", 6 + 1); os.kill(os.getpid(), 9)'`).failsSaying("[0] step 7")
}

func TestRunHasOneBudgetAndOneVerdict(t *testing.T) {
	hosts := decoyedHosts(t, 3)
	app, _ := longApp(t)
	launchers := startNodes(hosts, acrossHosts("--restart failed --max-restarts 1", "sh -c 'echo $$ >rank$RANK.pid; exec "+app+"'"))
	allForm(launchers, 1)
	hosts[1].run(`kill -KILL "$(cat rank3.pid)"`)
	allForm(launchers, 2)
	hosts[2].run(`kill -KILL "$(cat rank4.pid)"`)
	for _, p := range launchers {
		p.says("first failure: rank 4 (node3 pid")
		if code := p.exitCode(); code != 128+9 {
			t.Errorf("%s\nexited with %d, want 137", p.name, code)
		}
	}
}

func TestKilledLauncherRejoins(t *testing.T) {
	for _, c := range []struct {
		restart string
		victim  int
	}{{"all", 0}, {"all", 2}, {"failed", 0}, {"failed", 2}} {
		t.Run(fmt.Sprint(c.restart, c.victim), func(t *testing.T) {
			hosts := decoyedHosts(t, 3)
			app, finish := longApp(t)
			script := acrossHosts("--restart "+c.restart, app)
			launchers := startNodes(hosts, script)
			allForm(launchers, 1)
			launchers[c.victim].kill()
			launchers[c.victim] = hosts[c.victim].start(script, fmt.Sprint("NODE=", c.victim))
			allForm(launchers, 2)
			finish()
			for _, e := range launchers.completes(6, 2) {
				if survived := c.restart == "failed" && e.Rank/2 != c.victim; survived != (e.Since == 1) {
					t.Errorf("rank %d has been a member since epoch %d", e.Rank, e.Since)
				}
			}
		})
	}
}

func TestLostLauncherIsNamed(t *testing.T) {
	for name, c := range map[string]struct {
		victim int
		lose   func(*host, *process)
	}{
		"killed":         {1, func(_ *host, p *process) { p.kill() }},
		"killed at root": {0, func(_ *host, p *process) { p.kill() }},
		"unplugged":      {1, func(h *host, _ *process) { h.run("ip link set eth0 down") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hosts := connect(newHosts(t, 3))
			app, _ := longApp(t)
			launchers := startNodes(hosts, acrossHosts("--node-timeout 5s", app), shortTimeout)
			allForm(launchers, 1)
			c.lose(hosts[c.victim], launchers[c.victim])
			for node, p := range launchers {
				if node != c.victim {
					p.failsSaying(fmt.Sprintf("the job failed: the launcher of node %d (%s pid", c.victim, hosts[c.victim].name))
				}
				p.exitCode()
				hosts[node].run("while grep -qx app /proc/[0-9]*/comm; do sleep 0.05; done")
			}
		})
	}
}

func TestPyTorchAcrossHosts(t *testing.T) {
	t.Parallel()
	hosts := withTrainingScript(connect(newHosts(t, 2)))
	launchers := startNodes(hosts, "muster run -n 1 --nodes 2 --node-rank $NODE --addr node1:7000 -- python3 train.py")
	for rank, p := range launchers {
		p.says(fmt.Sprintf("rank %d is training", rank))
	}
	hosts[1].run(`kill -KILL "$(cat rank1.pid)"; touch finish`)
	for rank, p := range launchers {
		p.succeeds()
		p.says(fmt.Sprintf("rank %d got 3 after 1 restarts", rank))
	}
}
