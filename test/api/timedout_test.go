package api_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/muster/muster"
)

func TestTimedOutReceivesKeepToTheBudgetAndLoseNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	const count, length = 24, 32 * mib
	data, buf := pattern(1, length), make([]byte, length)
	for _, frozen := range []bool{false, true} {
		t.Run(fmt.Sprint("frozen sender: ", frozen), func(t *testing.T) {
			j := newJob(t, 2, budget(mib))
			if frozen {
				j.cabled()
			}
			groups := j.form()
			var sends []*muster.Request
			for tag := range count {
				sends = append(sends, groups[0].StartSend(j.ctx, 1, tag, data[tag:]))
			}
			must(t, groups[0].Send(j.ctx, 1, count, nil))
			must(t, recvError(j.ctx, groups[1], 0, count)) // so all envelopes are there
			recv := func(ctx context.Context, tag int) error {
				if tag%2 == 0 {
					return recvExactly(ctx, groups[1], 0, tag, data[tag:])
				}
				m, err := groups[1].RecvInto(ctx, 0, tag, buf)
				if err != nil {
					return err
				}
				return sameBytes(fmt.Sprint("message ", tag), m.Data, data[tag:])
			}

			heap := liveHeap()
			if frozen {
				j.cables[0].Cut()
			}
			var left []int
			for tag := range count {
				if err := recv(within(t, 3*time.Millisecond), tag); err != nil {
					fails(t, err).is(context.DeadlineExceeded)
					left = append(left, tag)
				}
			}
			if frozen {
				heapGrewAtMost(t, heap, 4*mib)
				equal(t, "receives that timed out", left, upTo(count))
				j.cables[0].Mend()
			}
			// Memory in which a stale attempt has landed is freed when the sender withdraws that.
			eventually(t, func() error {
				if healthy(j.ctx, t, groups...); liveHeap()-heap > 4*mib {
					return errors.New("the receiver holds more than its budget")
				}
				return nil
			})

			for _, tag := range left {
				must(t, recv(j.ctx, tag))
			}
			must(t, muster.WaitAll(sends...))
			each(t, groups, (*muster.Group).Close)
		})
	}
}

func TestBothEndsMayCancelOrCloseAtAnyMoment(t *testing.T) {
	const length = 2 * mib
	for round := range 30 {
		ctx, groups := form(t, 2, budget(mib))
		healthy(ctx, t, groups...)
		data, buf := pattern(round, length), make([]byte, length)
		closer := round % 3 // 2 is nobody
		send := groups[0].StartSend(within(t, time.Duration(round%5+1)*time.Millisecond), 1, 0, data)
		_, recvErr := groups[1].RecvInto(within(t, time.Duration(round%7)*300*time.Microsecond), 0, 0, buf)
		if closer < 2 {
			if err := do(t, groups[closer].Close).err(); err != nil {
				fails(t, err).is(muster.ErrUnreceived)
			}
		}
		_, sendErr := send.Wait()
		clear(data)
		if recvErr != nil && closer != 1 {
			must(t, do(t, groups[0].Close).err())
			_, recvErr = groups[1].RecvInto(ctx, 0, 0, buf)
		}
		switch {
		case recvErr == nil:
			must(t, errors.Join(sendErr, sameBytes("the message", buf, pattern(round, length))))
		case sendErr == nil && closer != 1:
			t.Errorf("round %d: the send succeeded, but the receive got %v", round, recvErr)
		}
	}
}
