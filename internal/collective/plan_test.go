package collective_test

import (
	"errors"
	"testing"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/messages"
)

// firstOfTwo plans for the rank that receives first.
func firstOfTwo() *collective.Planner {
	return &collective.Planner{Layout: schedule.NewLayout(2, func(int) int { return 0 }), Limit: 100}
}

func TestDataOfTheWrongLengthIsRefused(t *testing.T) {
	plan, refusal := firstOfTwo().AllReduce(messages.NumbersOf(make([]int32, 4)), messages.Sum)
	if refusal != nil {
		t.Fatal(refusal)
	}
	for length, want := range map[int]error{15: collective.ErrMalformed, 16: nil, 17: collective.ErrMalformed} {
		if _, err := plan.Expect(plan.Steps[0].Recv[0], length); !errors.Is(err, want) {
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
		plan, refusal := firstOfTwo().AllGather([]byte("mine"))
		if refusal != nil {
			t.Fatal(refusal)
		}
		fromPeer := plan.Steps[0].Recv[0]
		if _, err := plan.Expect(fromPeer, 1<<30); !errors.Is(err, messages.ErrTooLarge) {
			t.Fatalf("a part above the limit: got %v", err)
		}
		if _, err := plan.Absorb(fromPeer, []byte(part)); err != nil {
			t.Fatal(err)
		}
		if _, _, err := plan.Result(); !errors.Is(err, want) {
			t.Errorf("the part %q: got %v, want %v", part, err, want)
		}
	}
}
