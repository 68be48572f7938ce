//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// cluster is a job of three launchers on loopback, with two ranks each.
type cluster struct {
	t         *testing.T
	dir, addr string
	flags     string
	env       []string
	program   []string
	nodes     [3]*launched
}

func startCluster(t *testing.T, flags string, program ...string) *cluster {
	t.Helper()
	return startClusterWith(t, nil, flags, program...)
}

func startClusterWith(t *testing.T, env []string, flags string, program ...string) *cluster {
	t.Helper()
	c := &cluster{t: t, dir: t.TempDir(), addr: unusedAddr(t), flags: flags, env: env, program: program}
	for _, node := range []int{2, 0, 1} {
		c.start(node)
	}
	return c
}

func (c *cluster) start(node int) {
	c.t.Helper()
	flags := fmt.Sprintf("-n 2 --nodes 3 --node-rank %d --addr %s %s", node, c.addr, c.flags)
	c.nodes[node] = follow(c.t, launcherCommand(c.dir, append([]string{"MUSTER_SECRET=hunter2"}, c.env...), flags, c.program...))
}

func (c *cluster) up(epoch int) (pids []int) {
	c.t.Helper()
	for node, l := range c.nodes {
		pids = append(pids, l.up(epoch, 2*node, 2*node+2)...)
	}
	return pids
}

// exits checks that every launcher gives the same verdict, which has these lines.
func (c *cluster) exits(code int, lines ...string) {
	c.t.Helper()
	for _, l := range c.nodes {
		l.exits(code)
		l.never("hunter2")
		for _, line := range lines {
			if got, want := l.expect("^muster: %s.*", line)[0], c.nodes[0].expect("^muster: %s.*", line)[0]; got != want {
				c.t.Errorf("one launcher says %q and another %q", got, want)
			}
		}
	}
}

func TestRunNodesShareOneBudgetAndOneVerdict(t *testing.T) {
	c := startCluster(t, "--max-restarts 1", rank("steady")...)
	pids := c.up(1)
	sigkill(t, pids[2])
	after := c.up(2)
	replaced(t, pids, after, 0, 1, 2, 3, 4, 5)
	sigkill(t, after[5])
	c.exits(137, `rank 2 .* restart 1 of 1`, `the job failed after 1 restart`, fmt.Sprintf(`first failure: rank 5 \(.+ pid %d\)`, after[5]))
}

func TestRunNodesTakeBackAKilledLauncher(t *testing.T) {
	for _, policy := range []string{"failed", "all"} {
		t.Run(policy, func(t *testing.T) {
			c := startCluster(t, "--max-restarts 2 --restart "+policy, rank("steady")...)
			pids := c.up(1)
			for i, node := range []int{1, 0} {
				old := c.nodes[node]
				old.kill()
				c.nodes[2].expect(`^muster: lost the launcher of .*node %d \(.+ pid %d\)`, node, old.cmd.Process.Pid)
				c.start(node)
				after := c.up(i + 2)
				if policy == "all" {
					replaced(t, pids, after, 0, 1, 2, 3, 4, 5)
				} else {
					replaced(t, pids, after, 2*node, 2*node+1)
				}
				pids = after
			}
			sigkill(t, pids[4]) // the budget has outlived node 0
			c.exits(137, "the job failed after 2 restarts", "first failure: rank 4 ")
		})
	}
}

func TestRunNodesNameALauncherThatNeverReturns(t *testing.T) {
	for _, lost := range []int{0, 2} {
		t.Run(fmt.Sprint("node ", lost), func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, "--node-timeout 4s", rank("steady")...)
			pids := c.up(1)
			c.nodes[lost].kill()
			for node, l := range c.nodes {
				if node != lost {
					l.exits(1)
					l.expect(`the launcher of node %d \(.+ pid %d\) did not return within 4s`, lost, c.nodes[lost].cmd.Process.Pid)
				}
			}
			awaitGone(t, pids...)
		})
	}
}

func TestRunNodesNameALauncherThatNeverArrives(t *testing.T) {
	for node := range 2 {
		l := launchJob(t, fmt.Sprintf("-n 1 --nodes 2 --node-rank %d --node-timeout 500ms --addr %s", node, unusedAddr(t)), "true")
		l.exits(1)
		l.expect(`^muster: the job failed: the launcher of node %d did not arrive`, 1-node)
	}
}

func TestRunNodesAllStopAtOneSignal(t *testing.T) {
	c := startCluster(t, "", rank("saver")...)
	c.up(1)
	c.nodes[1].signal(syscall.SIGTERM)
	c.exits(143, "the job was stopped by signal 15 .* node 1")
	c.nodes[2].expect(`^\[5\] saved`)
}

func TestRunNodesEndAtOnceOnAMistake(t *testing.T) {
	for _, c := range []struct {
		flags, program string
		code           int
		want           string
	}{
		{"--restart never", "true", 1, "nodes 0 and 1 differ in --restart"},
		{"", "no-such-program", 127, "first failure: rank 1 on node 1 cannot start"},
	} {
		common := "-n 1 --nodes 2 --addr " + unusedAddr(t)
		for _, l := range []*launched{
			launchJob(t, common+" --node-rank 0", "sleep", "60"),
			launchJob(t, common+" --node-rank 1 "+c.flags, c.program),
		} {
			l.exits(c.code)
			l.expect("^muster: %s", c.want)
		}
	}
}

func TestRunNodesFindTheirPlaceInTheEnvironment(t *testing.T) {
	for _, manager := range []string{
		"SLURM_PROCID=%d SLURM_STEP_NUM_TASKS=2",
		"JOB_COMPLETION_INDEX=%d MUSTER_SIZE=2",
	} {
		addr := "MUSTER_ADDR=" + unusedAddr(t)
		program := slices.Concat(shell(`echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK $MASTER_PORT; exec "$0" "$@"`), rank("barrier"))
		var nodes []*launched
		for node := range 2 {
			env := append(strings.Fields(fmt.Sprintf(manager, node)), addr)
			nodes = append(nodes, follow(t, launcherCommand(t.TempDir(), env, fmt.Sprint("-n ", node+1), program...)))
		}
		port := nodes[0].number(`^\[0\] 0/3 0/1 0 (\d+)$`)
		nodes[1].expect(`^\[2\] 2/3 1/2 1 %d$`, port)
		nodes[0].exits(0)
		nodes[1].exits(0)
	}
}

func TestRunNodesThatCannotReachEachOtherGiveUp(t *testing.T) {
	// Only --addr can be reached: nothing listens where the launchers say that they do.
	addr := unusedAddr(t)
	var nodes []*launched
	for node := range 2 {
		env := []string{"MUSTER_ADVERTISE=" + unusedAddr(t), "MUSTER_LISTEN=127.0.0.1", "MUSTER_TCP_ONLY=1"}
		nodes = append(nodes, follow(t, launcherCommand(t.TempDir(), env, fmt.Sprintf("-n 1 --nodes 2 --node-rank %d --addr %s", node, addr), "true")))
	}
	for _, l := range nodes {
		l.exits(1)
		l.expect(`^muster: .*lost each other 2 times in a row.* 127\.0\.0\.1:30\d\d\d`)
		l.expect(`^muster: .*MUSTER_PORTS`)
	}
}

func TestRunNodesRunNoFinishedRankAgain(t *testing.T) {
	// Only node 2's ranks stay. Each restart of rank 4 shows that orders have gone round.
	c := startCluster(t, "--restart failed", shell(`
		echo $RANK >>ran; echo up $((TORCHELASTIC_RESTART_COUNT + 1)) $$
		[ $RANK -lt 4 ] && exit
		for i in $(seq 1200); do [ -e finish ] && exit; [ -e fail$RANK ] && rm fail$RANK && exit 1; sleep 0.05; done`)...)
	awaitGone(t, c.up(1)[:4]...)
	c.nodes[2].touch("fail4")
	c.nodes[2].up(2, 4, 5)
	for _, node := range []int{1, 0} {
		c.nodes[node].kill()
		c.nodes[2].expect(`^muster: lost the launcher of .*node %d `, node)
		c.start(node)
		c.nodes[2].touch("fail4")
		c.nodes[2].up(4-node, 4, 5)
	}
	c.nodes[2].touch("finish")
	c.exits(0, "the job finished after 3 restarts")
	ran, err := os.ReadFile(filepath.Join(c.dir, "ran"))
	if got := slices.Sorted(strings.FieldsSeq(string(ran))); err != nil || strings.Join(got, "") != "012344445" {
		t.Errorf("these ranks ran: %v, %v", got, err)
	}
}

func TestRunNodesStopAtASignalWhileOneIsAway(t *testing.T) {
	for _, how := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		for _, nodes := range [][3]int{{2, 0, 1}, {2, 1, 0}, {0, 1, 2}} {
			away, signalled, other := nodes[0], nodes[1], nodes[2]
			t.Run(fmt.Sprintf("node %d %v, node %d signalled", away, how, signalled), func(t *testing.T) {
				if how == syscall.SIGSTOP {
					slow(t)
				}
				// Nobody notices in time that a launcher is stopped.
				c := startClusterWith(t, []string{"MUSTER_FAILURE_TIMEOUT=1h"}, "--grace 2s",
					shell(`trap 'echo saved; exit' TERM; (echo up 1 $$; exec sleep 120) & wait`)...)
				c.up(1)
				c.nodes[away].signal(how)
				if how == syscall.SIGKILL {
					c.nodes[signalled].expect("lost the launcher")
				}
				c.nodes[signalled].signal(syscall.SIGTERM)
				for _, node := range []int{signalled, other} {
					c.nodes[node].exits(143)
					c.nodes[node].expect(`^\[%d\] saved$`, 2*node)
					c.nodes[node].expect(`^muster: the job was stopped by signal 15 .* node %d$`, signalled)
				}
			})
		}
	}
}

func TestRunNodesReplaceAStoppedLauncherForOneIncident(t *testing.T) {
	slow(t)
	for _, policy := range []string{"failed", "all"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			c := startClusterWith(t, []string{"MUSTER_FAILURE_TIMEOUT=2s"}, "--restart "+policy, rank("steady")...)
			pids, old := c.up(1), c.nodes[1]
			old.signal(syscall.SIGSTOP)
			c.start(1)
			c.up(2)
			awaitGone(t, pids[2:4]...)

			// Whoever cleans the old launcher away does not stop the job.
			old.signal(syscall.SIGTERM)
			old.insist(syscall.SIGCONT)
			old.expect("^muster: ")
			for _, l := range c.nodes {
				l.finish()
			}
			c.exits(0, "the job finished after 1 restart$")
		})
	}
}

func TestNodeZerosDeathInABackOffBelongsToThatIncident(t *testing.T) {
	for _, restart := range []string{"all", "failed"} {
		t.Run(restart, func(t *testing.T) {
			slow(t)
			c := startCluster(t, "--max-restarts 7 --log-dir . --restart "+restart, shell(`
				[ $RANK = 3 ] && [ $TORCHELASTIC_RESTART_COUNT -lt 7 ] && exit 9
				for i in $(seq 600); do [ -e done ] && exit; [ $RANK = 3 ] && touch done; sleep 0.1; done`)...)
			for _, l := range c.nodes {
				l.expect(`restart 7 of 7: .* in 3.2s$`)
			}
			c.nodes[0].kill()
			c.start(0)
			for _, l := range c.nodes {
				l.exits(0)
				l.expect("^muster: the job finished after 7 restarts$")
			}
			readStory(t, c.dir).has(7, "loss,.*cause:exit")
		})
	}
}
