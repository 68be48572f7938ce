package api_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster"
)

// mixedLength interleaves messages that travel in one piece with chunked ones.
func mixedLength(i int) int { return []int{0, 1, 100, 70 * kib, 9, mib + 1, 4 * kib}[i%7] }

func TestMessagesWithOneTagArriveInOrder(t *testing.T) {
	const count = 28
	overEachLink(t, 3, func(t *testing.T, j *job) {
		groups := j.form()
		sends := startEach(t, groups, func(g *muster.Group) (err error) { // rank 0 sends to itself
			for i := 0; i < count && err == nil; i++ {
				err = g.Send(j.ctx, 0, 7, pattern(100*g.Rank()+i, mixedLength(i)))
			}
			return err
		})
		next := make([]int, 3)
		for range 3 * count {
			m, err := groups[0].Recv(j.ctx, muster.AnyRank, 7)
			must(t, err)
			must(t, sameBytes("message", m.Data, pattern(100*m.From+next[m.From], mixedLength(next[m.From]))))
			next[m.From]++
		}
		values(sends)
	}, budget(4*mib))
}

func TestWildcardTakesTheEarliestArrival(t *testing.T) {
	ctx, groups := form(t, 3)
	const arrived = 99
	sent := []muster.Message{{From: 2, Tag: 5}, {From: 1, Tag: 4}, {From: 2, Tag: 4}, {From: 1, Tag: math.MaxInt32}, {From: 0, Tag: 0}, {From: 1, Tag: 5}}
	for _, m := range sent {
		must(t, groups[m.From].Send(ctx, 0, m.Tag, nil))
		must(t, groups[m.From].Send(ctx, 0, arrived, nil))
		must(t, recvError(ctx, groups[0], m.From, arrived))
	}
	for _, c := range []struct{ from, tag, want int }{
		{muster.AnyRank, 4, 1}, {1, muster.AnyTag, 3}, {muster.AnyRank, muster.AnyTag, 0},
		{1, 5, 5}, {muster.AnyRank, muster.AnyTag, 2}, {0, muster.AnyTag, 4},
	} {
		m, err := groups[0].Recv(ctx, c.from, c.tag)
		must(t, err)
		equal(t, "sender and tag", []int{m.From, m.Tag}, []int{sent[c.want].From, sent[c.want].Tag})
	}
}

func TestWaitingReceivesAreServedInOrder(t *testing.T) {
	j := newJob(t, 2)
	groups := j.form()
	var receives []*task
	for i, p := range [][2]int{{1, 3}, {muster.AnyRank, muster.AnyTag}, {1, muster.AnyTag}, {1, 3}, {muster.AnyRank, 3}} {
		receives = append(receives, do(t, func() error { return recvExactly(j.ctx, groups[0], p[0], p[1], []byte{byte(i)}) }))
		j.awaitCalls(0, i+1)
	}
	for i := range receives {
		must(t, groups[1].Send(j.ctx, 0, 3, []byte{byte(i)}))
	}
	values(receives)
}

func TestCollectivesNeverMatchUserTags(t *testing.T) {
	ctx, groups := form(t, 3)
	wildcard := do(t, func() error { return recvExactly(ctx, groups[0], muster.AnyRank, muster.AnyTag, []byte("mine")) })
	for tag := range 20 {
		must(t, groups[2].Send(ctx, 1, tag, pattern(tag, 8)))
	}
	each(t, groups, func(g *muster.Group) error { return everyCollective(ctx, g, 8) })
	must(t, groups[1].Send(ctx, 0, 0, []byte("mine")))
	wildcard.value()
	for tag := range 20 {
		must(t, recvExactly(ctx, groups[1], muster.AnyRank, muster.AnyTag, pattern(tag, 8)))
	}
}

func TestGroupIsSafeForConcurrentUse(t *testing.T) {
	overEachLink(t, 3, func(t *testing.T, j *job) {
		each(t, j.form(), func(g *muster.Group) error {
			var wg sync.WaitGroup
			errs := make([]error, 8)
			for tag := range errs {
				wg.Go(func() {
					view, err := g.Subset([]int{0, 1, 2}, tag)
					for i := 0; i < 10 && err == nil; i++ {
						data := pattern(tag+i, 50)
						err = errors.Join(g.Send(j.ctx, (g.Rank()+1)%3, tag, data), recvExactly(j.ctx, g, (g.Rank()+2)%3, tag, data), view.Barrier(j.ctx), g.Err())
					}
					errs[tag] = err
				})
			}
			wg.Wait()
			return errors.Join(errs...)
		})
	})
}

func TestBuffersAreTheCallersAgainOnReturn(t *testing.T) {
	overEachLink(t, 2, func(t *testing.T, j *job) {
		groups := j.form()
		for to := range 2 {
			for i := range 7 {
				data := pattern(i, mixedLength(i))
				must(t, groups[0].Send(j.ctx, to, 0, data)) // returns with no receive posted
				clear(data)
			}
			for i := range 7 {
				must(t, recvExactly(j.ctx, groups[to], 0, 0, pattern(i, mixedLength(i))))
			}
		}
	})
}

func TestRecvIntoTooSmallLeavesTheMessage(t *testing.T) {
	overEachLink(t, 2, func(t *testing.T, j *job) {
		groups := j.form()
		for _, n := range []int{1234, 3*mib + 1} { // the second is beyond the budget
			short := do(t, func() error { return errorOf(groups[1].RecvInto(j.ctx, 0, 1, make([]byte, 777))) })
			j.awaitCalls(1, 1)
			send := do(t, func() error { return groups[0].Send(j.ctx, 1, 1, pattern(n, n)) })
			fails(t, short.err()).is(muster.ErrTruncated).says("777", fmt.Sprint(n))
			fails(t, errorOf(groups[1].RecvInto(j.ctx, muster.AnyRank, muster.AnyTag, nil))).is(muster.ErrTruncated)

			buf := make([]byte, n+5)
			m, err := groups[1].RecvInto(j.ctx, 0, 1, buf)
			must(t, err)
			must(t, sameBytes("message", m.Data, pattern(n, n)))
			must(t, sameBytes("buffer", buf, append(pattern(n, n), 0, 0, 0, 0, 0)))
			send.value()
		}
	}, budget(mib))
}

// moment returns a context that ends somewhere in or around the next call.
func moment(t *testing.T, i int) context.Context {
	return within(t, time.Duration(i%20)*time.Duration(i%7)*20*time.Microsecond)
}

func TestCancelledRecvLosesNothing(t *testing.T) {
	const count = 70
	overEachLink(t, 2, func(t *testing.T, j *job) {
		groups := j.form()
		fails(t, recvError(within(t, time.Millisecond), groups[1], 0, 0)).is(context.DeadlineExceeded)
		send := do(t, func() (err error) {
			for i := 0; i < count && err == nil; i++ {
				err = groups[0].Send(j.ctx, 1, 0, pattern(i, mixedLength(i)))
			}
			return err
		})
		buf := make([]byte, 2*mib)
		for i := range count {
			m, err := groups[1].RecvInto(moment(t, i), 0, 0, buf)
			if err != nil {
				fails(t, err).is(context.DeadlineExceeded)
				clear(buf)
				m, err = groups[1].Recv(moment(t, i+1), 0, 0)
			}
			if err != nil {
				m, err = groups[1].Recv(j.ctx, 0, 0)
			}
			must(t, err)
			must(t, sameBytes(fmt.Sprint("message ", i), m.Data, pattern(i, mixedLength(i))))
		}
		send.value()
	}, budget(3*mib))
}

func TestCancelledSendDeliversAllOrNothing(t *testing.T) {
	const count = 70
	overEachLink(t, 2, func(t *testing.T, j *job) {
		groups := j.form()
		received := start(t, func() (tags []int, _ error) {
			for {
				m, err := groups[1].Recv(j.ctx, 0, muster.AnyTag)
				if err != nil || m.Tag == count {
					return tags, err
				}
				if err := sameBytes(fmt.Sprint("message ", m.Tag), m.Data, pattern(m.Tag, mixedLength(m.Tag))); err != nil {
					return nil, err
				}
				tags = append(tags, m.Tag)
			}
		})
		var sent []int
		for i := range count {
			data := pattern(i, mixedLength(i))
			if err := groups[0].Send(moment(t, i), 1, i, data); err == nil {
				sent = append(sent, i)
			} else {
				fails(t, err).is(context.DeadlineExceeded)
			}
			clear(data)
		}
		must(t, groups[0].Send(j.ctx, 1, count, nil))
		equal(t, "messages received", received.value(), sent)
		must(t, groups[1].Close())
	}, budget(mib))
}

func TestContextCauseIsKept(t *testing.T) {
	j := newJob(t, 1)
	g := j.form()[0]
	cause := errors.New("shutting down")
	ctx, cancel := context.WithCancelCause(j.ctx)
	blocked := do(t, func() error { return recvError(ctx, g, 0, 0) })
	j.awaitCalls(0, 1)
	cancel(cause)
	fails(t, blocked.err()).is(context.Canceled, cause)
	fails(t, g.Send(ctx, 0, 0, nil)).is(context.Canceled, cause)
	must(t, g.Close())
}
