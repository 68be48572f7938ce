//go:build unix

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/testkit/testjob"
)

// farm is a muster root --nodes and its launchers, on loopback. Each launcher claims to
// be a host of its own.
type farm struct {
	t                *testing.T
	dir, addr, nodes string
	flags            string
	program          []string
	root             *launched
	hosts            int
	failureTimeout   string // 3s if empty
	rootFlags        string
}

func startFarm(t *testing.T, nodes, flags string, program ...string) *farm {
	t.Helper()
	slow(t)
	f := &farm{t: t, dir: t.TempDir(), addr: unusedAddr(t), nodes: nodes, flags: flags, program: program}
	f.startRoot()
	return f
}

func (f *farm) env() []string {
	return []string{"MUSTER_SECRET=hunter2", "MUSTER_FAILURE_TIMEOUT=" + cmp.Or(f.failureTimeout, "3s"), "MUSTER_ADDR=" + f.addr}
}

func (f *farm) startRoot() {
	f.t.Helper()
	cmd := launcherCommand(f.dir, []string{"MUSTER_SECRET=hunter2"}, "")
	cmd.Args = append([]string{os.Args[0], "root", "--listen", f.addr, "--nodes", f.nodes}, strings.Fields(f.rootFlags)...)
	f.root = follow(f.t, cmd)
	f.root.expect("^muster: listening")
}

// add starts a launcher. Its flags override the farm's.
func (f *farm) add(flags ...string) *launched {
	f.t.Helper()
	f.hosts++
	all := fmt.Sprintf("--nodes %s --vacancy-timeout 500ms %s %s", f.nodes, f.flags, strings.Join(flags, " "))
	return follow(f.t, launcherCommand(f.dir, append(f.env(), fmt.Sprint("MUSTER_HOST=host", f.hosts)), all, f.program...))
}

// forms waits until these launchers, with two ranks each, are all of an epoch after the
// members' own.
func forms(before []member, launchers ...*launched) (after []member) {
	launchers[0].t.Helper()
	epoch := 0
	if before != nil {
		epoch = before[0].epoch
	}
	for _, l := range launchers {
		after = append(after, l.members(2, 2*len(launchers), epoch)...)
		epoch = after[len(after)-1].epoch - 1
	}
	return after
}

func (f *farm) exits(code int, launchers []*launched, lines ...string) {
	f.t.Helper()
	for _, l := range append(launchers, f.root) {
		l.exits(code)
		l.never("hunter2")
		for _, line := range lines {
			l.expect("^muster: %s", line)
		}
	}
}

// awaitStatus polls, since nothing announces what status will say.
func awaitStatus(t testing.TB, env []string, texts ...string) {
	t.Helper()
	for deadline := time.Now().Add(testjob.Patience); ; time.Sleep(50 * time.Millisecond) {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "status")
		cmd.Env = env
		out, err := cmd.CombinedOutput()
		if err == nil && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(string(out), text) }) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("muster status lacks one of %q: %v\n%s", texts, err, out)
		}
	}
}

func (l *launched) report() (s snapshot) {
	l.t.Helper()
	must(l.t, json.Unmarshal([]byte(l.status()), &s))
	return s
}

func TestMachinesComeAndGo(t *testing.T) {
	f := startFarm(t, "2:4", "-n 2 --max-restarts 0", rank("counter")...)
	a, b := f.add(), f.add()
	two := forms(nil, a, b)
	c, d := f.add(), f.add()
	four := forms(two, a, b, c, d)
	kept(t, two, four, 4)

	e := f.add()
	e.expect("^muster: the job has all the hosts that --nodes 2:4 allows")
	e.statusSays("launchers working: 4", fmt.Sprintf("pid %d)", e.cmd.Process.Pid), "launchers waiting: 1")
	a.kill()
	again := forms(four, b, c, d, e)
	kept(t, four, again, 6)

	c.signal(syscall.SIGTERM)
	c.exits(143)
	c.expect("^muster: this host has left the job")
	c.never("has not let this host go")
	kept(t, again, forms(again, b, d, e), 6)
	b.touch("finish")
	f.exits(0, []*launched{b, d, e}, "the job finished$", fmt.Sprintf(`lost: rank %d went with the launcher on .+ pid %d`, two[0].seat, a.cmd.Process.Pid))
	b.never(fmt.Sprintf("went with the launcher on %s pid %d", hostname(t), c.cmd.Process.Pid))
	e.expect(`^\[\d\] result`)
}

func hostname(t *testing.T) string {
	name, err := os.Hostname()
	must(t, err)
	return name
}

func TestADepartureIsALossAfterHalfOfGrace(t *testing.T) {
	f := startFarm(t, "1:2", "-n 2 --grace 4s --max-restarts 0", rank("counter")...)
	a, b := f.add(), f.add()
	both := forms(nil, a, b)
	a.touch("rigid")
	a.expect("] rigid$")
	b.signal(syscall.SIGTERM)
	b.expect("^muster: the job has not let this host go within 2s")
	b.exits(143)
	kept(t, both, forms(both, a), 2)
	a.touch("finish")
	f.exits(0, []*launched{a}, fmt.Sprintf(`lost: rank %d .* died of signal 15`, both[2].seat))
}

func TestStatusSaysWhoWaitsToJoinOrLeave(t *testing.T) {
	f := startFarm(t, "1:3", "-n 2 --grace 2m", rank("counter")...)
	a, b := f.add(), f.add()
	forms(nil, a, b)
	a.touch("rigid")
	a.expect("] rigid$")
	f.add()
	b.signal(syscall.SIGTERM)
	a.statusSays("spares: 2", "to join as", "(waits to leave)", "launchers leaving: 1", "2 vacant")
}

func TestSignalsThatStopAJobWhoseMachinesComeAndGo(t *testing.T) {
	for _, restart := range []string{"failed", "all"} {
		for name, c := range map[string]struct {
			code   int
			signal func(root, a, b *launched)
		}{
			"SIGINT to a launcher": {130, func(_, a, _ *launched) { a.signal(syscall.SIGINT) }},
			"SIGINT to the root":   {130, func(root, _, _ *launched) { root.signal(syscall.SIGINT) }},
			"SIGTERM to all":       {143, func(_, a, b *launched) { a.signal(syscall.SIGTERM); b.signal(syscall.SIGTERM) }},
		} {
			t.Run(restart+", "+name, func(t *testing.T) {
				f := startFarm(t, "2:2", "-n 2 --restart "+restart, rank("counter")...)
				a, b := f.add(), f.add()
				members := forms(nil, a, b)
				if c.code == 130 {
					surplus := f.add()
					surplus.expect("the job has all the hosts")
					surplus.signal(syscall.SIGINT)
					surplus.exits(130)
					surplus.expect("the job goes on")
				}
				c.signal(f.root, a, b)
				f.exits(c.code, []*launched{a, b})
				f.root.expect("^muster: the job was stopped by signal %d", c.code-128)
				awaitGone(t, members[0].pid, members[3].pid)
			})
		}
	}
}

func TestEveryMachineAndTheRootAreReplaced(t *testing.T) {
	f := startFarm(t, "2:4", "-n 2 --max-restarts 1", rank("counter")...)
	a, b := f.add(), f.add()
	members := forms(nil, a, b)
	next := func(survivors int, launchers ...*launched) {
		t.Helper()
		after := forms(members, launchers...)
		kept(t, members, after, survivors)
		members = after
	}
	sigkill(t, members[0].pid)
	next(3, a, b)
	c := f.add()
	next(4, a, b, c)
	f.root.signal(syscall.SIGTERM)
	f.root.exits(0)
	a.kill() // which no root sees
	f.startRoot()
	next(4, b, c)
	d := f.add()
	next(4, b, c, d)
	b.signal(syscall.SIGTERM)
	next(4, c, d)
	f.root.kill()
	f.startRoot()
	f.root.expect("^muster: a new root has taken the job over")
	sigkill(t, members[0].pid) // the budget and the list of the lost have outlived two roots
	f.exits(137, []*launched{c, d}, "the job failed after 1 restart; the restart limit of 1", `lost: rank \d .* died of signal 9`,
		fmt.Sprintf("lost: the ranks of the launcher on .+ pid %d, which exited while", a.cmd.Process.Pid))
}

func TestANewRootReplacesNobodyUnderRestartNever(t *testing.T) {
	f := startFarm(t, "1:2", "-n 2 --restart never --max-restarts 2", rank("counter")...)
	a, b := f.add(), f.add()
	four := forms(nil, a, b)
	sigkill(t, four[0].pid)
	three := b.members(2, 3, four[0].epoch)
	a.expect("^muster: epoch %d has 3 of 4", three[0].epoch)
	b.expect("^muster: epoch %d has 3 of 4", three[0].epoch)
	f.root.kill()
	sigkill(t, four[1].pid) // which only the next root can hear of
	f.startRoot()
	two := b.members(2, 2, three[0].epoch)
	kept(t, four, two, 2)
	sigkill(t, two[0].pid)
	f.exits(137, []*launched{a, b}, "the job failed; the restart limit of 2",
		fmt.Sprintf(`lost: .* pid %d\)`, four[0].pid), fmt.Sprintf(`lost: .* pid %d\)`, four[1].pid))
}

func TestTooFewMachinesWaitAndEndWithAVerdict(t *testing.T) {
	for _, restart := range []string{"failed", "all"} {
		t.Run(restart, func(t *testing.T) {
			f := startFarm(t, "2:3", "-n 2 --node-timeout 6s --restart "+restart, rank("counter")...)
			a, b := f.add(), f.add()
			before := forms(nil, a, b)
			b.kill()
			c := f.add()
			after := forms(before, a, c)
			if restart == "failed" {
				kept(t, before, after, 2)
			}
			c.kill()
			a.statusSays("verdict: the job waits for 1 more of the launchers that --nodes 2:3 needs")
			f.exits(1, []*launched{a}, "waiting for 1 more of the launchers", "the job failed: it has waited 6s for 1 more",
				fmt.Sprintf("lost: .* pid %d", c.cmd.Process.Pid))
			awaitGone(t, after[0].pid)
		})
	}
}

func TestLaunchersThatDisagreeAreRefusedByName(t *testing.T) {
	f := startFarm(t, "1:3", "-n 2", rank("counter")...)
	a := f.add()
	before := forms(nil, a)
	for flags, want := range map[string]string{
		"-n 3":               fmt.Sprintf(`has -n 3, but the one on .+ pid %d has -n 2`, a.cmd.Process.Pid),
		"--nodes 1:4":        "has --nodes 1:4, but the root has --nodes 1:3",
		"--restart all":      "has --restart all, but .* has --restart failed",
		"--stuck-timeout 1m": "has --stuck-timeout 1m0s, but",
	} {
		l := f.add(flags)
		l.exits(1)
		l.expect(`^muster: refused by the root: the launcher on .+ pid %d %s`, l.cmd.Process.Pid, want)
	}
	numbered := f.add("--nodes 3 --node-rank 1")
	numbered.exits(1)
	numbered.expect("this is a muster root --nodes")
	stranger := follow(t, launcherCommand(f.dir, []string{"MUSTER_SECRET=guess"}, "-n 2 --nodes 1:3 --addr "+f.addr, "true"))
	stranger.exits(1)
	stranger.expect("the secret is wrong")

	// One that beats the job's own launchers to a new root does not get its way.
	f.root.kill()
	a.expect("lost the root")
	a.signal(syscall.SIGSTOP)
	f.startRoot()
	f.failureTimeout = "1h" // so that no new job begins meanwhile
	early := f.add("-n 3")
	f.failureTimeout = ""
	f.root.expect("pid %d has checked in", early.cmd.Process.Pid)
	a.signal(syscall.SIGCONT)
	early.exits(1)
	early.expect("has -n 3, but")
	b := f.add()
	kept(t, before, forms(before, a, b), 2)
}

func TestALauncherNamesARootThatTakesNone(t *testing.T) {
	addr := unusedAddr(t)
	cmd := launcherCommand(t.TempDir(), nil, "")
	cmd.Args = []string{os.Args[0], "root", "--listen", addr}
	root := follow(t, cmd)
	l := launchJob(t, "-n 1 --nodes 1:2 --addr "+addr, "true")
	l.exits(1)
	l.expect("takes no launchers that come and go: start it as muster root --nodes 1:2")
	root.signal(syscall.SIGTERM)
	root.exits(0)
	root.never("dropped")
}

func TestALauncherEndsItsRanksWithoutARoot(t *testing.T) {
	f := startFarm(t, "1:2", "-n 2 --node-timeout 4s", rank("counter")...)
	a := f.add()
	members := forms(nil, a)
	f.root.kill()
	a.exits(1)
	a.expect("^muster: the job failed: no root has answered at %s for 4s", f.addr)
	awaitGone(t, members[0].pid, members[1].pid)
}

func TestNodeZeroHostsTheRootOfAJobThatChangesSize(t *testing.T) {
	slow(t)
	f := &farm{t: t, dir: t.TempDir(), addr: unusedAddr(t), nodes: "1:2", flags: "-n 2 --stuck-timeout 2s --log-dir logs", program: rank("counter")}
	a, b := f.add("--node-rank 0"), f.add("--node-rank 1")
	both := forms(nil, a, b)
	a.touch("hang")
	again := forms(both, a, b)
	kept(t, both, again, 3)
	b.expect("^muster: rank 1 was in .*hangInOwnCode")
	b.kill()
	kept(t, again, forms(again, a), 2)
	a.touch("finish")
	a.exits(0)
	wantFile(t, f.dir+"/logs/rank-1.attempt-0.stacks", "hangInOwnCode")
}

func TestSparesAcrossHostsThatHaveNumbers(t *testing.T) {
	slow(t)
	f := &farm{t: t, dir: t.TempDir(), addr: unusedAddr(t), nodes: "2", flags: "-n 2 --spares 1", program: rank("counter")}
	launchers := []*launched{f.add("--node-rank 0"), f.add("--node-rank 1")}
	launchers[0].statusSays("running, epoch 1, size 4", "spares: 2 (")
	before := launchers[0].report()
	sigkill(t, before.Ranks[3].PID)
	launchers[0].statusSays("running, epoch 2, size 4", "spares: 2 (")
	after := launchers[0].report()
	for seat, r := range after.Ranks {
		if r.Host != before.Ranks[seat].Host || (r.PID == before.Ranks[seat].PID) == (seat == 3) {
			t.Errorf("seat %d was %+v, and is %+v", seat, before.Ranks[seat], r)
		}
	}
	launchers[0].touch("finish")
	for _, l := range launchers {
		l.exits(0)
		l.expect("^muster: the job finished after 1 restart$")
	}
}

func TestAReturningMachineGetsNewRanks(t *testing.T) {
	f := startFarm(t, "1:2", "-n 2 --max-restarts 0", rank("counter")...)
	a, b := f.add(), f.add()
	both := forms(nil, a, b)
	b.signal(syscall.SIGSTOP)
	for _, m := range both[2:] {
		must(t, syscall.Kill(m.pid, syscall.SIGSTOP))
	}
	alone := forms(both, a)
	f.root.expect("lost touch with the launcher")
	b.signal(syscall.SIGCONT)
	kept(t, both, forms(alone, a, b), 2)
	awaitGone(t, both[2].pid, both[3].pid)
	a.touch("finish")
	f.exits(0, []*launched{a, b}, "the job finished$")
}

func TestARootThatStandsStillCostsNoRank(t *testing.T) {
	f := startFarm(t, "1:3", "-n 2 --max-restarts 0", rank("counter")...)
	a, b := f.add(), f.add()
	both := forms(nil, a, b)
	f.root.signal(syscall.SIGSTOP)
	a.expect("lost the root")
	b.expect("lost the root")
	f.root.signal(syscall.SIGCONT)
	c := f.add()
	kept(t, both, forms(both, a, b, c), 4)
	a.touch("finish")
	f.exits(0, []*launched{a, b, c})
	f.root.never("lost: ")
}
