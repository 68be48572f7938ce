package collective_test

import (
	"encoding/binary"
	"testing"

	"github.com/muster/muster/internal/board"
	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/messages"
)

// FuzzPostOfAPeer has rank 1 post the right label, with any length and bytes. Rank 0 then
// blames it, or has a result within its limit.
func FuzzPostOfAPeer(f *testing.F) {
	mine := []int16{1}
	requests := []any{
		messages.Gather{Values: messages.NumbersOf(mine)},
		messages.Scatter{From: 1, Parts: messages.PartsOf[int16](nil)},
		messages.AllToAll{Parts: messages.PartsOf([][]int16{mine, mine})},
		messages.AllGatherValues{Values: messages.NumbersOf(mine)},
		messages.Broadcast{From: 1},
	}
	tray := func(length, offset uint64) []byte {
		return append(binary.NativeEndian.AppendUint64(binary.NativeEndian.AppendUint64(nil, length), offset), "ok"...)
	}
	for which := range uint8(len(requests)) {
		f.Add(which, 18, tray(2, 16))
		f.Add(which, 3, tray(3, 16))
		f.Add(which, -1, tray(2, 1<<63-1))
		f.Add(which, 1<<30, tray(1<<62, 0))
	}
	f.Fuzz(func(t *testing.T, which uint8, length int, data []byte) {
		own, offer, err := board.Create(board.Config{Size: 2, Wake: func() {}})
		if err != nil {
			t.Fatal(err)
		}
		defer own.Close()
		peer, err := board.Attach(offer, board.Config{Rank: 1, Size: 2, Wake: func() {}})
		if err != nil {
			t.Fatal(err)
		}
		defer peer.Close()

		p := planner(0, 2)
		x := collective.NewExchange(*p)
		x.Use(&own.Rounds)
		p.SmallOnBoard = x.SmallPart()
		request := requests[int(which)%len(requests)]
		call, _ := collective.Parse(request)
		plan := mustPlan(t, p, request)
		sig, whole := x.Accepts(&call)
		if whole {
			x.Begin(1, sig, &call)
		} else {
			x.Precede(1, plan)
		}
		x.Advance()
		copy(peer.InSlot(1, 1), data)
		copy(peer.Notice(1, board.Small), data)
		copy(peer.Area(1, board.Small)[board.Small/2:], data)
		copy(peer.Area(1, peer.Large())[peer.Large()/2:], data)
		peer.Post(collective.LabelOf(x), length)

		if !x.Advance() || !x.Done() {
			if rank, err := x.Err(); err == nil || rank != 1 {
				t.Fatalf("%v stops at rank %d: %v", plan.Signature, rank, err)
			}
			return
		}
		var reply messages.Reply
		if reply.Data, reply.Parts = x.Result(); !whole {
			reply, _ = plan.Result()
		}
		total := len(reply.Data)
		for _, part := range reply.Parts {
			if total += len(part); len(part)%2 != 0 {
				t.Errorf("%v gives a part of %d bytes", plan.Signature, len(part))
			}
		}
		if total > p.Limit {
			t.Errorf("%v gives %d bytes", plan.Signature, total)
		}
	})
}
