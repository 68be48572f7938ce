//go:build unix

package api_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

func descriptors(t *testing.T) int {
	t.Helper()
	open, err := os.ReadDir("/dev/fd")
	must(t, err)
	return len(open)
}

func TestNothingIsLeftAfterClose(t *testing.T) {
	busy := func(j *job) []*muster.Group {
		groups := j.form()
		each(j.t, split(j.ctx, j.t, groups, parity), func(g *muster.Group) error {
			return errors.Join(everyCollective(j.ctx, g, 100*kib), callExactly(j.ctx, g, 0, "echo", nil, nil))
		})
		return groups
	}
	for name, life := range map[string]func(*job){
		"healthy":          func(j *job) { busy(j) },
		"shared endpoints": func(j *job) { busy(j.sharing(2)) },
		"shared memory": func(j *job) {
			each(j.t, j.form(), func(g *muster.Group) error { return broadcast(0, 3*mib)(j.ctx, g) })
		},
		"aborted":      func(j *job) { busy(j)[1].Abort(nil) },
		"rejoined":     func(j *job) { values(rejoin(j.ctx, j.t, busy(j)...)) },
		"root gone":    func(j *job) { busy(j); j.stopRoot() },
		"root hosted":  func(j *job) { j.stopRoot(); j.options = append(j.options, hosted); busy(j) },
		"run":          func(j *job) { values(j.run(barrier, 0, 1, 2, 3)) },
		"never formed": func(j *job) { fails(j.t, j.joinUntil(within(j.t, brief/10), 0).err()) },
		"no root":      func(j *job) { j.stopRoot(); fails(j.t, j.joinUntil(within(j.t, brief/10), 0).err()) },
		"inspected": func(j *job) {
			busy(j)
			must(j.t, errors.Join(errorOf(muster.Status(j.ctx, j.id)), errorOf(muster.Stacks(j.ctx, j.id, 1))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a finalizer would hide a forgotten socket
			system := newSystem()
			freeAddr(t) // starts the runtime's poller, which keeps descriptors
			goroutines, actors, files := goleak.IgnoreCurrent(), actorsIn(system), descriptors(t)
			t.Run("life", func(t *testing.T) {
				j := rootless(t, 4, serving(echoing), func(c *muster.Config) { c.System = system })
				j.listen(muster.RootConfig{ID: j.id, System: system})
				life(j)
			})
			if left := descriptors(t) - files; left > 0 {
				t.Errorf("%d descriptors are left", left)
			}
			if left := actorsIn(system); !slices.Equal(left, actors) {
				t.Errorf("actors are left: %v", left)
			}
			goleak.VerifyNone(t, goroutines)
		})
	}
}

func TestManySendsAndSplitsStayFlat(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	j := newJob(t, 4, tcpOnly)
	groups := j.form()
	each(t, groups, func(g *muster.Group) error { return churn(j.ctx, g, 20) })
	files, heap := descriptors(t), liveHeap()
	each(t, groups, func(g *muster.Group) error { return churn(j.ctx, g, 500) })
	if grown := descriptors(t) - files; grown > 0 {
		t.Errorf("%d more descriptors are open", grown)
	}
	heapGrewAtMost(t, heap, mib/2)
}

// churn makes and closes splits, with 20 sends in a group of four for each.
func churn(ctx context.Context, g *muster.Group, splits int) error {
	for i := range splits {
		part, err := g.Split(ctx, (g.Rank()+i)%g.Size()/3, i)
		if err != nil {
			return err
		}
		for step := range 5 {
			to, from := (g.Rank()+step)%g.Size(), (g.Rank()+4*g.Size()-step)%g.Size()
			err = errors.Join(err, g.Send(ctx, to, i, nil), recvError(ctx, g, from, i))
		}
		if err := errors.Join(err, part.Barrier(ctx), part.Close()); err != nil {
			return err
		}
	}
	return g.Barrier(ctx)
}

// withDescriptorLimit makes a program whose first order is its limit on descriptors.
func withDescriptorLimit(run func(context.Context, *testjob.Child, muster.Config) error) func(*testjob.Child) error {
	return asRank(func(ctx context.Context, c *testjob.Child, cfg muster.Config) error {
		var limit syscall.Rlimit
		if _, err := fmt.Sscan(<-c.Orders(), &limit.Cur); err != nil {
			return err
		}
		limit.Max = limit.Cur
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
			return err
		}
		return run(ctx, c, cfg)
	})
}

func init() {
	programs["obey with few descriptors"] = withDescriptorLimit(obey)
	programs["churn with few descriptors"] = withDescriptorLimit(func(ctx context.Context, _ *testjob.Child, cfg muster.Config) error {
		return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error { return churn(ctx, g, 500) })
	})
}

func TestWorksWith128Descriptors(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	ranks := rootless(t, 4, hosted, tcpOnly).spawnAll("churn with few descriptors")
	tell("128", ranks...)
	for _, p := range ranks {
		p.Wait()
	}
}

func TestTooFewDescriptorsAreNamed(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	const limit = 48
	j := rootless(t, 100, hosted)
	host := j.spawn("obey with few descriptors", 0)
	host.Tell(strconv.Itoa(limit))
	j.awaitState(messages.RankJoining, 0)
	first := j.join(1)
	j.awaitState(messages.RankJoining, 1)
	j.joinAll(upTo(limit + 1)[2:]...)
	contains(t, host.Expect("join "), "failed", strconv.Itoa(limit), "ulimit -n", "need")
	fails(t, first.err()).is(muster.ErrRejected).says(strconv.Itoa(limit), "need")
}

func init() {
	// An order is a number of files to open.
	programs["open files with few descriptors"] = withDescriptorLimit(func(ctx context.Context, c *testjob.Child, cfg muster.Config) error {
		g, err := muster.Join(ctx, cfg)
		c.Say("join", outcome(err))
		count, _ := strconv.Atoi(<-c.Orders())
		var files []*os.File
		for range count {
			file, err := os.Open(os.DevNull)
			if err != nil {
				return fmt.Errorf("after %d files: %w", len(files), err)
			}
			files = append(files, file)
		}
		c.Say("opened", outcome(everyCollective(ctx, g, kib)))
		<-c.Orders()
		runtime.KeepAlive(files)
		return nil
	})
}

func TestSilentConnectionsLeaveTheJobItsDescriptors(t *testing.T) {
	const limit = 128
	j := rootless(t, 2, hosted, tcpOnly)
	host := j.spawn("open files with few descriptors", 0)
	host.Tell(strconv.Itoa(limit))
	g := j.join(1).value()
	j.report("join", "ok", host)
	for _, addr := range []string{j.id.Addr(), g.Member(0).Addr} {
		for range limit {
			knock(t, addr, nil)
		}
	}
	j.awaitState(messages.RankRunning, 0, 1) // this dial is behind all the others
	host.Tell(strconv.Itoa(limit / 2))
	must(t, everyCollective(j.ctx, g, kib))
	j.report("opened", "ok", host)
}
