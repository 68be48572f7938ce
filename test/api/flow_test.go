package api_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

func TestSendDoesNotWaitForAReceive(t *testing.T) {
	ctx, groups := form(t, 2)
	data := pattern(1, mib)
	for range 16 {
		must(t, groups[0].Send(ctx, 1, 0, data))
	}
	for range 16 {
		must(t, recvExactly(ctx, groups[1], 0, 0, data))
	}
}

func TestFloodStaysWithinTheBudget(t *testing.T) {
	const allowed, overhead, flood, aside = 512 * kib, 320, 1, 2
	for _, c := range []struct{ senders, length int }{{1, 0}, {1, 32 * kib}, {1, 2 * mib}, {7, 0}, {7, 32 * kib}} {
		t.Run(fmt.Sprintf("%d senders of %d bytes", c.senders, c.length), func(t *testing.T) {
			j := newJob(t, c.senders+1, budget(allowed), serving(echoing))
			groups := j.form()
			healthy(j.ctx, t, groups...)
			data, fits := pattern(1, c.length), allowed/(c.length+overhead)
			count := fits + 2 // so that no sender can finish
			heap := liveHeap()
			var sent atomic.Int64
			floods := startEach(t, groups[1:], func(g *muster.Group) error {
				for range count {
					if err := g.Send(j.ctx, 0, flood, data); err != nil {
						return err
					}
					sent.Add(1)
				}
				return nil
			})
			for before := int64(-1); before != sent.Load(); {
				before = sent.Load()
				j.awaitState(messages.RankWaiting, upTo(j.size)[1:]...)
				healthy(j.ctx, t, groups...)
			}
			if sent.Load() > int64(fits) {
				t.Errorf("%d sends returned, but %d fill the budget", sent.Load(), fits)
			}
			heapGrewAtMost(t, heap, 2*allowed+mib)

			for _, g := range groups[1:] {
				other := do(t, func() error { return g.Send(j.ctx, 0, aside, data) })
				must(t, recvExactly(j.ctx, groups[0], g.Rank(), aside, data))
				other.value()
				must(t, errorOf(g.Call(j.ctx, 0, "echo", data)))
			}
			each(t, groups, func(g *muster.Group) error { return everyCollective(j.ctx, g, 128*kib) })

			for range count * c.senders {
				must(t, recvExactly(j.ctx, groups[0], muster.AnyRank, flood, data))
			}
			values(floods)
			must(t, groups[1].Send(j.ctx, 0, aside, nil)) // the budget is free again
		})
	}
}

func TestReceiveOfAWaitingSendAlwaysCompletes(t *testing.T) {
	const count = 300
	overEachLink(t, 2, func(t *testing.T, j *job) {
		groups := j.form()
		var sends []*task
		for tag := range count {
			sends = append(sends, do(t, func() error { return groups[0].Send(j.ctx, 1, tag, pattern(tag, 2*kib)) }))
		}
		j.awaitCalls(0, 8)
		for tag := count - 1; tag >= 0; tag-- {
			must(t, recvExactly(j.ctx, groups[1], 0, tag, pattern(tag, 2*kib)))
		}
		values(sends)
	}, budget(4*kib))
}

func TestCancelledWaitingSendLeavesNothing(t *testing.T) {
	j := newJob(t, 2, budget(kib))
	groups := j.form()
	ctx, cancel := context.WithCancel(j.ctx)
	send := do(t, func() error { return groups[0].Send(ctx, 1, 0, make([]byte, mib)) })
	j.awaitCalls(0, 1)
	cancel()
	fails(t, send.err()).is(context.Canceled)
	next := do(t, func() error { return groups[0].Send(j.ctx, 1, 0, []byte("next")) })
	must(t, recvExactly(j.ctx, groups[1], 0, 0, []byte("next")))
	next.value()
	must(t, groups[1].Close())
}

// transfer starts a 1 GiB message over a link that needs half a minute for it.
func transfer(j *job, groups []*muster.Group) (send, recv *task) {
	j.cables[0].Slow()
	recv = do(j.t, func() error { return errorOf(groups[1].RecvInto(j.ctx, 0, 0, make([]byte, 1<<30))) })
	send = do(j.t, func() error { return groups[0].Send(j.ctx, 1, 0, make([]byte, 1<<30)) })
	eventually(j.t, func() error {
		if j.cables[0].Carried() < 2*mib {
			return errors.New("the transfer has not begun")
		}
		return nil
	})
	return send, recv
}

func TestCollectivesAndPoisonOvertakeAHugeTransfer(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	for aborter := range 2 {
		j := newJob(t, 2).cabled()
		groups := j.form()
		j.stopRoot() // the poison has only the busy link
		send, recv := transfer(j, groups)
		healthy(j.ctx, t, groups...)
		groups[aborter].Abort(errors.New("enough"))
		fails(t, send.err()).is(muster.ErrAborted).says("enough")
		fails(t, recv.err()).is(muster.ErrAborted).says("enough")
		if carried := j.cables[0].Carried(); carried > 128*mib {
			t.Errorf("a barrier and the poison waited behind %d MiB", carried/mib)
		}
	}
}

func TestTooLarge(t *testing.T) {
	const limit = 4 * kib
	limited := func(c *muster.Config) { c.MaxMessage = limit }
	handlers := map[string]muster.Handler{"grow": func(_ context.Context, _ int, b []byte) ([]byte, error) { return append(b, 0), nil }}
	ctx, groups := form(t, 2, limited, serving(handlers))
	fails(t, groups[0].Send(ctx, 1, 0, make([]byte, limit+1))).is(muster.ErrTooLarge).says("4097", "4096")
	fails(t, errorOf(groups[0].Call(ctx, 1, "grow", make([]byte, limit+1)))).is(muster.ErrTooLarge)
	fails(t, errorOf(groups[0].Call(ctx, 1, "grow", make([]byte, limit)))).is(muster.ErrTooLarge)
	must(t, groups[0].Send(ctx, 1, 0, make([]byte, limit)))
	must(t, recvExactly(ctx, groups[1], 0, 0, make([]byte, limit)))
	healthy(ctx, t, groups...)

	for name, collective := range map[string]func(context.Context, *muster.Group) error{
		"broadcast": func(ctx context.Context, g *muster.Group) error {
			return errorOf(g.Broadcast(ctx, 0, make([]byte, limit+1)))
		},
		"all-gather": func(ctx context.Context, g *muster.Group) error {
			return errorOf(g.AllGather(ctx, make([]byte, limit/2+1)))
		},
		"all-reduce": func(ctx context.Context, g *muster.Group) error {
			return muster.AllReduce(ctx, g, make([]int64, limit/8+1), muster.Sum)
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, groups := form(t, 2, limited)
			for _, call := range startEach(t, groups, func(g *muster.Group) error { return collective(ctx, g) }) {
				fails(t, call.err()).is(muster.ErrTooLarge, muster.ErrAborted)
			}
		})
	}
}

func TestReceiversLimitAppliesToo(t *testing.T) {
	ctx, groups := form(t, 2, func(c *muster.Config) { c.MaxMessage = c.Rank * kib })
	fails(t, groups[0].Send(ctx, 1, 0, make([]byte, 8*mib))).is(muster.ErrTooLarge).says("rank 1", "1024")
	healthy(ctx, t, groups...)
}

func TestDefaultSizeLimitIsOneGiB(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	ctx, groups := form(t, 1)
	fails(t, groups[0].Send(ctx, 0, 0, make([]byte, 1<<30+1))).is(muster.ErrTooLarge)
}

func TestSteadyTrafficAllocatesNothingPerByte(t *testing.T) {
	const warmUp, count, length = 10, 80, mib / 2
	allocated := func() uint64 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.TotalAlloc
	}
	overEachLink(t, 2, func(t *testing.T, j *job) {
		if raceDetector && j.id.Encrypted() {
			t.Skip("the race detector makes crypto/tls drop its pooled buffers; make test-norace runs this")
		}
		groups := j.form()
		data, buf := make([]byte, length), make([]byte, length)
		var costly int
		for i := range warmUp + count {
			before := allocated()
			must(t, groups[0].Send(j.ctx, 1, 0, data))
			must(t, errorOf(groups[1].RecvInto(j.ctx, 0, 0, buf)))
			if i >= warmUp && allocated()-before > length/16 {
				costly++
			}
		}
		if costly > count*poolMissPercent/100 {
			t.Errorf("%d of %d messages allocated in proportion to their length", costly, count)
		}
	})
}
