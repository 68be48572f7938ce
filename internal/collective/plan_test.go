package collective_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

func planner(rank, size int) *collective.Planner {
	return &collective.Planner{Layout: schedule.NewLayout(size, func(int) int { return 0 }), Rank: rank, Limit: 100, Level: wire.OwnLevel}
}

func mustPlan(t *testing.T, p *collective.Planner, request any) *collective.Plan {
	t.Helper()
	call, _ := collective.Parse(request)
	var plan collective.Plan
	if err := p.Plan(&call, &plan); err != nil {
		t.Fatal(err)
	}
	return &plan
}

// firstReceive plans for rank 0 of two, and returns what that waits for first.
func firstReceive(t *testing.T, request any) (*collective.Plan, schedule.Transfer) {
	t.Helper()
	plan := mustPlan(t, planner(0, 2), request)
	step, _ := plan.Next()
	return plan, step.Recv[0]
}

func TestDataOfTheWrongLengthIsRefused(t *testing.T) {
	plan, fromPeer := firstReceive(t, messages.AllReduce{Values: messages.NumbersOf(make([]int32, 4)), Op: messages.Sum})
	for length, want := range map[int]error{15: collective.ErrMalformed, 16: nil, 17: collective.ErrMalformed} {
		if _, err := plan.Expect(fromPeer, length); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", length, err, want)
		}
	}
}

func TestAllGatherTrustsNoLengthFromAPeer(t *testing.T) {
	for part, want := range map[string]error{
		"\x00\x00\x00\x00\x00\x00\x00\x02ok": nil,
		"\x00\x00\x00\x00\x00\x00\x00\x03no": collective.ErrMalformed,
		"\xff\xff\xff\xff\xff\xff\xff\xffno": collective.ErrMalformed,
		"\x00":                               collective.ErrMalformed,
	} {
		plan, fromPeer := firstReceive(t, messages.AllGather{Data: []byte("mine")})
		if _, err := plan.Expect(fromPeer, 1<<30); !errors.Is(err, messages.ErrTooLarge) {
			t.Fatalf("a part above the limit: got %v", err)
		}
		if _, err := plan.Absorb(fromPeer, []byte(part)); err != nil {
			t.Fatal(err)
		}
		if _, err := plan.Result(); !errors.Is(err, want) {
			t.Errorf("the part %q: got %v, want %v", part, err, want)
		}
	}
}

func TestOnlyCollectivesParse(t *testing.T) {
	for _, message := range []any{nil, messages.Send{}, &messages.Barrier{}} {
		if call, ok := collective.Parse(message); ok {
			t.Errorf("%T is taken for %v", message, call.Op)
		}
	}
	for request, color := range map[any]int{messages.Barrier{ID: 7, Group: 9}: messages.NoColor, messages.Split{ID: 7, Group: 9, Color: 3}: 3} {
		if call, _ := collective.Parse(request); call.ID != 7 || call.Group != 9 || call.Color != color {
			t.Errorf("%+v gives %+v", request, call)
		}
	}
}

func TestUnknownCollectiveIsNeverPlanned(t *testing.T) {
	for _, op := range []collective.Op{0, 99, 1 << 31} {
		var plan collective.Plan
		err := planner(0, 2).Plan(&collective.Call{Op: op}, &plan)
		if _, more := plan.Next(); err == nil || more || collective.SignatureOf(&wire.Signature{Op: uint32(op)}).WaitsForAll() {
			t.Errorf("%v: got %v, and it has steps: %t", op, err, more)
		}
	}
}

func TestSignaturesRead(t *testing.T) {
	of := func(request any) collective.Signature { return mustPlan(t, planner(0, 2), request).Signature }
	int16s := messages.NumbersOf(make([]int16, 4))
	for want, sig := range map[string]collective.Signature{
		"barrier":                          of(messages.Barrier{}),
		"broadcast from 1":                 of(messages.Broadcast{From: 1}),
		"broadcast from 1 into 3 bytes":    of(messages.BroadcastInto{From: 1, Buf: make([]byte, 3)}),
		"all-gather into 4 bytes":          of(messages.AllGatherInto{Buf: make([]byte, 4)}),
		"all-reduce (max) of 4 int16":      of(messages.AllReduce{Values: int16s, Op: messages.Max}),
		"reduce (min) of 4 int16 to 1":     of(messages.Reduce{To: 1, Values: int16s, Op: messages.Min}),
		"scatter of float32 from 1":        of(messages.Scatter{From: 1, Parts: messages.PartsOf[float32](nil)}),
		"finish (its work has returned)":   of(messages.Finish{}),
		"broadcast with invalid arguments": collective.Invalid(collective.Broadcast),
		"collective 99":                    collective.SignatureOf(&wire.Signature{Op: 99}),
	} {
		if heard := collective.SignatureOf(sig.Wire(&wire.Signature{})); heard != sig || heard.String() != want {
			t.Errorf("got %q, want %q", heard, want)
		}
	}
	if sig := collective.Invalid(collective.Barrier); sig == of(messages.Barrier{}) || sig.WaitsForAll() || sig.Op() != collective.Barrier {
		t.Errorf("%v passes for a barrier, or is none at all", sig)
	}
}

func TestPeersAreThoseOfTheStepsLeft(t *testing.T) {
	plan := mustPlan(t, planner(16, 18), messages.Broadcast{From: 17})
	for step, want := range [][]int{{0, 17}, {0, 17}, {0}} {
		if got := plan.Peers(); !slices.Equal(got, want) {
			t.Errorf("in step %d: got %v, want %v", step, got, want)
		}
		plan.Next()
	}
}

func TestRepeatedPlanAllocatesNothing(t *testing.T) {
	p, plan := planner(1, 2), new(collective.Plan)
	var request any = messages.AllReduce{Values: messages.NumbersOf(make([]int, 1)), Op: messages.Sum}
	if allocations := testing.AllocsPerRun(10, func() {
		call, _ := collective.Parse(request)
		if err := p.Plan(&call, plan); err != nil {
			t.Fatal(err)
		}
		plan.Release()
	}); allocations > 0 {
		t.Errorf("got %v allocations", allocations)
	}
}

func TestCollectiveAboveTheEpochsLevelIsNotPlanned(t *testing.T) {
	p := planner(0, 2)
	p.Level = wire.FirstLevel
	call, _ := collective.Parse(messages.Gather{Values: messages.NumbersOf([]int{1})})
	if err := p.Plan(&call, new(collective.Plan)); err == nil {
		t.Error("it was")
	}
}

// FuzzDataFromAPeer holds that no bytes make a plan panic, or exceed its limit.
func FuzzDataFromAPeer(f *testing.F) {
	const toRankZero = "\x00\x00\x00\x01\x00\x00\x00\x00"
	for _, seed := range []string{
		"", "\x00", "\x00\x00\x00\x00\x00\x00\x00\x02ok", "\x00\x00\x00\x00\x00\x00\x00\x04no", "\x7f\xff\xff\xff\xff\xff\xff\xfe",
		toRankZero + "\x00\x00\x00\x00\x00\x00\x00\x02ok", toRankZero + "\x00\x00\x00\x00\x00\x00\x00\x04no",
		toRankZero + "\x00\x00\x00\x00\x00\x10\x00\x00", toRankZero + "\xff\xff\xff\xff\xff\xff\xff\xfe",
		"\x00\x00\x00\x01\x00\x00\x00\x09\x00\x00\x00\x00\x00\x00\x00\x02no",
	} {
		f.Add([]byte(seed))
	}
	mine := []int16{1}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, request := range []any{
			messages.Gather{Values: messages.NumbersOf(mine)},
			messages.Scatter{From: 1, Parts: messages.PartsOf[int16](nil)},
			messages.AllToAll{Parts: messages.PartsOf([][]int16{mine, mine})},
			messages.AllGatherValues{Values: messages.NumbersOf(mine)},
		} {
			plan, fromPeer := firstReceive(t, request)
			if _, err := plan.Absorb(fromPeer, slices.Clone(data)); err != nil {
				continue
			}
			for step, more := plan.Next(); more; step, more = plan.Next() {
				if len(step.Recv) > 0 {
					t.Fatalf("%v waits for a large part, above its limit", plan.Signature)
				}
			}
			reply, _ := plan.Result()
			for _, part := range append(reply.Parts, reply.Data) {
				if len(part) > 100 || len(part)%2 != 0 {
					t.Errorf("%v gives a part of %d bytes", plan.Signature, len(part))
				}
			}
		}
	})
}
