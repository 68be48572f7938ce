package tally

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/muster/muster/internal/collective"
)

const second = Time(time.Second)

var barrier = OpOf(collective.Barrier)

func TestTotalsAndTheRing(t *testing.T) {
	var tally Tally
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 100 {
				tally.Record(Call{Op: Send, Start: 5, End: 8, Bytes: 10})
			}
		})
	}
	wg.Wait()
	for n := range int64(Kept + 7) {
		tally.RecordPart(Call{Op: barrier, Number: n, Start: 0, End: 10}, 8, 8)
	}
	want := []Total{{Send, 400, 4000, 1200}, {barrier, Kept + 7, 0, 2 * (Kept + 7)}}
	if got := tally.Totals(); !slices.Equal(got, want) {
		t.Errorf("the totals are %v, want %v", got, want)
	}
	recent := tally.Recent()
	if len(recent) != Kept {
		t.Fatalf("%d calls are kept", len(recent))
	}
	for i, c := range recent {
		if c.Number != int64(i+7) {
			t.Fatalf("call %d is #%d", i, c.Number)
		}
	}
	if n := testing.AllocsPerRun(1, func() { tally.Record(Call{Op: Send}) }); n != 0 {
		t.Errorf("a call costs %v allocations", n)
	}
}

// A process may hold 65,536 ranks that do little.
func TestMemoryGrowsWithUse(t *testing.T) {
	var tally Tally
	tally.Record(Call{Op: barrier})
	tally.Record(Call{Op: Send})
	if size := unsafe.Sizeof(tally) + uintptr(cap(tally.ring))*unsafe.Sizeof(Call{}) + uintptr(cap(tally.totals))*unsafe.Sizeof(Total{}); size > 384 {
		t.Errorf("a tally of two calls takes %d bytes", size)
	}
}

func TestEveryCollectiveHasAnOp(t *testing.T) {
	if beyond := collective.Op(MaxOps - ProxyCall); beyond.Level() <= collective.AllowResize.Level() {
		t.Errorf("%v does not fit below MaxOps", beyond)
	}
	if got := OpOf(collective.AllReduce).String(); got != "all-reduce" {
		t.Errorf("all-reduce is named %q", got)
	}
}

// The sum is exact but for the window's oldest bucket.
func TestLoadAgreesWithTheCalls(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 300 {
		began := Time(random.Int64N(1<<50) - 1<<49)
		now, longest := began, 1+random.Int64N(int64(second)<<(round%6))
		var tally Tally
		tally.BeginEpoch(began)
		var calls []Call
		for range random.IntN(40) {
			c := Call{Op: barrier, Start: now + Time(random.Int64N(longest))}
			c.End = c.Start + Time(random.Int64N(longest))
			calls, now = append(calls, c), c.End
			tally.Record(c)
		}
		now += Time(random.Int64N(longest))
		from := max(began, now-Time(Window))
		var want, slack Time
		for _, c := range calls {
			want += max(c.End-max(c.Start, from), 0)
		}
		if from > began {
			slack = bucketWidth / 4
		}
		got := tally.Load(now, now, nil)
		if miss := Time(got.Waited) - want; Time(got.Span) != now-from || max(miss, -miss) > slack {
			t.Fatalf("round %d: the load is %+v, want %v of %v", round, got, time.Duration(want), time.Duration(now-from))
		}
	}
}

func TestLoadFindsWhoIsWaitedFor(t *testing.T) {
	var tally Tally
	now := Time(0)
	wait := func(c Call, d Time) {
		c.Start, c.End, now = now, now+d, now+d
		tally.Record(c)
	}
	check := func(want Target, unfinished ...Call) {
		t.Helper()
		if got := tally.Load(now, now, unfinished).For; got != want {
			t.Errorf("after %v it waits for %+v, want %+v", time.Duration(now), got, want)
		}
	}
	for range 1000 {
		wait(Call{Op: Recv, Peer: 3}, second/2)
		for range 20 {
			wait(Call{Op: barrier}, second/100)
		}
	}
	check(Target{Kind: OneSeat, Seat: 3})
	wait(Call{Op: barrier, Group: Split + 1}, 3*second)
	check(Target{Kind: WholeGroup, Group: Split + 1})
	listener := Call{Op: Recv, Peer: -1, Start: now}
	now += 5 * second
	check(Target{}, listener)
	tally.BeginEpoch(now)
	if got := tally.Load(now+second, now+second, nil); got != (Load{Span: time.Second}) {
		t.Errorf("a new epoch has the load %+v", got)
	}
}

func BenchmarkRecord(b *testing.B) {
	var tally Tally
	for now := Time(0); b.Loop(); now += 400 {
		tally.Record(Call{Op: barrier, Start: now, End: now + 300})
	}
}
