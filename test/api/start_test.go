package api_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/testjob"
)

func isDone(r *muster.Request) bool {
	select {
	case <-r.Done():
		return true
	default:
		return false
	}
}

func TestStartedSendsAndReceivesKeepTheirOrder(t *testing.T) {
	overEachLink(t, 2, func(t *testing.T, j *job) {
		each(t, j.form(), func(g *muster.Group) error {
			length := func(i int) int { return []int{300 * kib, 1, 20 * kib, 0}[i%4] }
			var sends, receives []*muster.Request
			for i := range 40 { // both send first, and far more than the other may hold
				sends = append(sends, g.StartSend(j.ctx, 1-g.Rank(), 5, pattern(i, length(i))))
			}
			for i := range 40 {
				receives = append(receives, g.StartRecvInto(j.ctx, muster.AnyRank, 5, make([]byte, length(i))))
			}
			err := muster.WaitAll(slices.Concat(sends, receives)...)
			for i, r := range receives {
				m, _ := r.Wait()
				if err = errors.Join(err, sameBytes(fmt.Sprint("message ", i), m.Data, pattern(i, length(i)))); m.From != 1-g.Rank() || m.Tag != 5 {
					return fmt.Errorf("message %d is from %d with tag %d", i, m.From, m.Tag)
				}
			}
			return err
		})
	}, budget(64*kib))
}

func TestStartedAllReducesKeepTheirOrder(t *testing.T) {
	ctx, groups := form(t, 3)
	each(t, groups, func(g *muster.Group) error {
		values := make([]int, 200)
		var requests []*muster.Request
		for i := range values {
			values[i] = i
			requests = append(requests, muster.StartAllReduce(ctx, g, values[i:i+1], muster.Sum))
		}
		if err := g.Barrier(ctx); err != nil {
			return err
		}
		for i, r := range requests {
			if !isDone(r) || values[i] != 3*i {
				return fmt.Errorf("after a later barrier, sum %d is %d", i, values[i])
			}
		}
		return muster.WaitAll(requests...)
	})
}

func TestContextGovernsARequestUntilItIsDone(t *testing.T) {
	base, groups := form(t, 2)
	ctx, cancel := context.WithCancel(base)
	buf := make([]byte, 4)
	served, waiting := groups[0].StartRecvInto(ctx, 1, 0, buf), groups[0].StartRecvInto(ctx, 1, 1, buf)
	must(t, groups[1].Send(base, 0, 0, []byte("one")))
	receive(t, "the first receive", served.Done())
	equal(t, "the second is done", isDone(waiting), false)
	cancel()
	receive(t, "the cancelling, with nobody in Wait", waiting.Done())
	for range 2 {
		fails(t, errorOf(waiting.Wait())).is(context.Canceled)
		must(t, errorOf(served.Wait()))
	}
	fails(t, muster.WaitAll(groups[1].StartSend(ctx, 0, 1, []byte("lost")))).is(context.Canceled)
	must(t, groups[1].Send(base, 0, 1, []byte("two")))
	must(t, recvExactly(base, groups[0], 1, 1, []byte("two")))
	equal(t, "the buffer", string(buf), "one\x00")

	fails(t, muster.WaitAll(muster.StartAllReduce(ctx, groups[0], []int{1}, muster.Sum))).is(context.Canceled)
	poisoned(t, groups[1])
}

func TestWaitAllWaitsForEveryRequest(t *testing.T) {
	ctx, groups := form(t, 2)
	g := groups[0]
	slow := g.StartRecvInto(ctx, 1, 0, nil)
	all := do(t, func() error { return muster.WaitAll(g.StartSend(ctx, 7, 0, nil), nil, slow) })
	healthy(ctx, t, groups...)
	all.stillWaits()
	must(t, groups[1].Send(ctx, 0, 0, nil))
	fails(t, all.err()).says("rank 7")

	must(t, muster.WaitAll())
	for _, r := range []*muster.Request{nil, {}} {
		fails(t, muster.WaitAll(slow, r)).says("requests[1] is nil")
		fails(t, errorOf(r.Wait())).says("nil")
		equal(t, "done", isDone(r), true)
	}
}

func TestRequestsEndWithTheirGroup(t *testing.T) {
	ctx, groups := form(t, 3)
	closed, aborted := groups[0].StartRecvInto(ctx, 1, 0, nil), muster.StartAllReduce(ctx, groups[1].Local(), []int{1}, muster.Sum)
	groups[2].Abort(errors.New("enough"))
	fails(t, errorOf(aborted.Wait())).is(muster.ErrAborted).says("enough")
	fails(t, errorOf(closed.Wait())).is(muster.ErrAborted)

	ctx, groups = form(t, 2)
	closed = groups[0].StartRecvInto(ctx, 1, 0, nil)
	must(t, groups[0].Close())
	fails(t, errorOf(closed.Wait())).is(muster.ErrClosed)
	fails(t, muster.WaitAll(groups[0].StartSend(ctx, 1, 0, nil))).is(muster.ErrClosed)
}

func TestRunEndsAnEpochsRequestsBeforeItWorksAgain(t *testing.T) {
	j := newJob(t, 3)
	broken := errors.New("broken")
	var left [2][]*muster.Request
	survivors := j.run(func(ctx context.Context, g *muster.Group) error {
		if g.Epoch() > 1 {
			for _, r := range left[g.Rank()] {
				if !isDone(r) || !errors.Is(muster.WaitAll(r), muster.ErrLost) {
					t.Errorf("a request of the last epoch is done: %t, with %v", isDone(r), muster.WaitAll(r))
				}
			}
			return nil
		}
		pair, err := g.Split(ctx, 0, 0) // which the loss does not poison
		if err != nil {
			return err
		}
		left[g.Rank()] = append(left[g.Rank()], pair.StartRecvInto(j.ctx, 1-g.Rank(), 0, nil))
		if g.Rank() == 0 {
			left[0] = append(left[0], muster.StartAllReduce(j.ctx, pair, []int{1}, muster.Sum))
		}
		return errors.Join(g.Barrier(ctx), untilPoisoned(ctx, g))
	}, 0, 1)
	failing := j.run(func(ctx context.Context, g *muster.Group) error {
		if err := errors.Join(errorOf(g.Split(ctx, muster.NoColor, 0)), g.Barrier(ctx)); err != nil {
			return err
		}
		muster.StartAllReduce(ctx, g, []int{1}, muster.Sum) // the end of work must not abort the job through it
		return broken
	}, 2)[0]
	if err := failing.err(); !errors.Is(err, broken) {
		t.Fatalf("Run returned %v", err)
	}
	values(append(j.run(idle, 2), survivors...))
}

func TestRunsOwnContextEndsARequestAsALoss(t *testing.T) {
	j := newJob(t, 2)
	ctx, cancel := context.WithCancel(j.ctx)
	leaver := do(t, func() error {
		return muster.Run(ctx, j.config(0), func(ctx context.Context, g *muster.Group) error {
			r := muster.StartAllReduce(ctx, g, []int{1}, muster.Sum)
			cancel()
			return muster.WaitAll(r)
		})
	})
	poisoned(t, j.join(1).value()).is(muster.ErrLost).blames(0)
	fails(t, leaver.err()).is(context.Canceled)
}

func TestRunCompletesACollectiveThatWorkLeftBehind(t *testing.T) {
	j := newJob(t, 3)
	var sums [3][1]int
	values(j.run(func(ctx context.Context, g *muster.Group) error {
		sums[g.Rank()][0] = 1
		muster.StartAllReduce(ctx, g, sums[g.Rank()][:], muster.Sum)
		return nil
	}, 0, 1, 2))
	equal(t, "sums", sums, [3][1]int{{3}, {3}, {3}})
}

func init() { programs["compute"] = asRank(computeDuringAnAllReduce) }

// computeDuringAnAllReduce never yields its thread while it has a request.
func computeDuringAnAllReduce(ctx context.Context, c *testjob.Child, cfg muster.Config) error {
	return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
		c.Say("before", runtime.GOMAXPROCS(0))
		var done atomic.Bool
		r := muster.StartAllReduce(ctx, g, make([]int, mib), muster.Sum)
		go func() { done.Store(muster.WaitAll(r) == nil) }()
		for turns := int64(0); !done.Load(); turns++ { // no calls, at which Go could preempt it
			if turns == 1e10 {
				return errors.New("the all-reduce has not ended")
			}
		}
		c.Say("done")
		for deadline := time.Now().Add(10 * time.Second); runtime.GOMAXPROCS(0) > 1 && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		c.Say("after", runtime.GOMAXPROCS(0))
		return nil
	})
}

// With Go's preemption off, only a second thread can run the request.
func TestRequestRunsWhileItsOnlyThreadComputes(t *testing.T) {
	t.Setenv("GOMAXPROCS", "1")
	t.Setenv("GODEBUG", "asyncpreemptoff=1")
	t.Setenv("GOGC", "off") // a collection would wait for the computing to end
	j := newJob(t, 2)
	p := j.spawn("compute", 0)
	peer := j.run(allReduce[int](mib, muster.Sum), 1)
	equal(t, "threads before", p.Expect("before"), "1")
	p.Expect("done")
	equal(t, "threads after", p.Expect("after"), "1")
	p.Wait()
	values(peer)
}
