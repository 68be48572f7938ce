package ledger

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/messages"
)

// pool drives a ledger. Its starts are numbered from 1, in the order in which they are made.
type pool struct {
	*testing.T
	*Ledger
	made uint64
}

func newPool(t *testing.T, cfg Config) *pool { return &pool{T: t, Ledger: New(cfg)} }

func (p *pool) fill() (slots []int) {
	slots = p.Balance()
	for _, slot := range slots {
		p.made++
		p.Add(p.made, slot)
	}
	return slots
}

func (p *pool) starts(want ...int) {
	p.Helper()
	if slots := p.fill(); !slices.Equal(slots, want) {
		p.Fatalf("starts in slots %v, want %v", slots, want)
	}
}

// form seats the starts in the order given. A 0 leaves its seat vacant.
func (p *pool) form(holders ...uint64) (moved []uint64, resized []int) {
	m := rootctl.Seated{Epoch: p.Epoch() + 1}
	for seat, start := range holders {
		if start != 0 {
			m.Members = append(m.Members, rootctl.Holder{Start: start, Member: messages.Member{Rank: seat}})
		}
	}
	starts, resized := p.Seat(m)
	for _, s := range starts {
		moved = append(moved, s.Number)
	}
	return moved, resized
}

func (p *pool) ends(start uint64, failed bool, want Exit) {
	p.Helper()
	if got := p.Remove(p.Find(start), failed); got != want {
		p.Fatalf("the exit of start %d is of kind %d, want %d", start, got, want)
	}
}

func (p *pool) is(over, success bool) {
	p.Helper()
	if gotOver, gotSuccess := p.Over(); gotOver != over || gotSuccess != success {
		p.Fatalf("over and success are %v and %v, want %v and %v", gotOver, gotSuccess, over, success)
	}
}

func (p *pool) plansToLeave(want ...uint64) {
	p.Helper()
	if plan, changed := p.Plan(); !changed || !slices.Equal(plan.Leaving, want) {
		p.Fatalf("the plan is %+v, changed: %v; want %v to leave", plan, changed, want)
	}
	if _, changed := p.Plan(); changed {
		p.Fatal("the plan has changed by itself")
	}
}

func TestSpareIsReplacedAndSuccessNeedsOnlyTheLastEpoch(t *testing.T) {
	p := newPool(t, Config{Size: 2, Target: 2, Spares: 1})
	p.starts(0, 1, 2)
	if moved, resized := p.form(3, 1); !slices.Equal(moved, []uint64{1, 3}) || resized != nil {
		t.Errorf("moved %v, resized to %v", moved, resized)
	}
	p.ends(1, true, Failed)
	p.Rest(0, true)
	p.starts()
	p.Rest(0, false)
	p.starts(0)
	if moved, resized := p.form(3, 2); !slices.Equal(moved, []uint64{2}) || resized != nil {
		t.Errorf("moved %v, resized to %v", moved, resized)
	}
	p.ends(3, false, Done)
	p.starts()
	p.is(false, false)
	p.ends(2, false, Done)
	p.is(true, true)
}

func TestOneFailureInTheLastEpochIsNoSuccess(t *testing.T) {
	p := newPool(t, Config{Size: 2, Target: 2})
	p.starts(0, 1)
	p.form(1, 2)
	p.ends(1, true, Failed)
	p.is(false, false)
	p.ends(2, false, Done)
	p.is(true, false)
}

func TestMemberThatIsLeftOutStandsForASpare(t *testing.T) {
	p := newPool(t, Config{Size: 3, Target: 3})
	p.starts(0, 1, 2)
	p.form(1, 2, 3)
	if moved, resized := p.form(1, 0, 3); !slices.Equal(moved, []uint64{2}) || !slices.Equal(resized, []int{0, 2}) || p.Holds(p.Find(2)) {
		t.Errorf("moved %v, resized to %v", moved, resized)
	}
	p.starts()
	if moved, _ := p.form(1, 2, 3); !slices.Equal(moved, []uint64{2}) {
		t.Errorf("moved %v", moved)
	}
}

func TestForgoneStartsComeBackOnlyWithResize(t *testing.T) {
	p := newPool(t, Config{Size: 3, Target: 3})
	p.starts(0, 1, 2)
	p.form(1, 2, 3)
	p.ends(2, true, Failed)
	p.Forgo(1)
	if p.starts(); p.Left() != 2 {
		t.Errorf("%d are left", p.Left())
	}
	p.Resize(3)
	p.starts(1)
}

func TestResizeThatIsTakenBackDismissesTheNewcomers(t *testing.T) {
	p := newPool(t, Config{Size: 4, Target: 2, Spares: 1})
	p.starts(0, 1, 2)
	p.form(1, 2)
	p.Resize(4)
	p.starts(3, 4)
	p.Resize(1)
	p.starts()
	p.plansToLeave(4, 5) // the root picks the member that goes
	p.ends(4, true, Dismissed)
	p.Release(p.Find(2))
	p.form(1)
	p.ends(2, true, Dismissed)
	p.starts()
}

func TestSuppliedSlotsComeAndGo(t *testing.T) {
	p := newPool(t, Config{Size: 2, Target: 2, Supplied: true})
	p.starts()
	p.is(false, false)
	for _, slot := range []int{70, 10, 11} {
		p.Open(slot)
	}
	p.starts(10, 11, 70)
	p.form(1, 2)
	p.Close(10)
	p.Close(70)
	p.plansToLeave(1, 3)
	p.ends(3, true, Dismissed)
	p.ends(1, true, Gone)
	p.ends(2, true, Failed)
	if p.starts(11); p.Left() != 1 {
		t.Errorf("%d are left", p.Left())
	}
}

func TestAdoptedStartsAreNoSuccessUntilAllAreKnown(t *testing.T) {
	p := newPool(t, Config{Size: 3, Target: 3, Supplied: true})
	p.Adopt(p.Add(1, 0), 0, 4)
	p.Adopt(p.Add(2, 1), 1, 5)
	if p.Holds(p.Find(1)) || !p.Holds(p.Find(2)) {
		t.Error("the later epoch does not prevail")
	}
	p.ends(2, false, Done)
	p.is(false, false)
	p.Complete()
	p.is(true, true)
}

func TestPoolNeverOutgrowsItsSlotsAndAlwaysRefills(t *testing.T) {
	const size, spares = 5, 2
	random := rand.New(rand.NewPCG(1, 2))
	p := newPool(t, Config{Size: size, Target: size, Spares: spares})
	for range 5000 {
		p.fill()
		p.Replan()
		plan, _ := p.Plan()
		staying := slices.DeleteFunc(slices.Clone(plan.Living), func(n uint64) bool { return slices.Contains(plan.Leaving, n) })
		if len(plan.Living) > size+spares || len(staying) < plan.Target+spares && plan.Leaving == nil {
			t.Fatalf("%+v", plan)
		}
		switch random.IntN(3) {
		case 0:
			p.Resize(1 + random.IntN(size))
		case 1:
			p.Remove(p.Find(plan.Living[random.IntN(len(plan.Living))]), true)
		default:
			p.form(staying[:min(plan.Target, len(staying))]...)
		}
	}
}
