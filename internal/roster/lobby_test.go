package roster_test

import (
	"cmp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/roster"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// crowd plays ranks from endpoints 1, 2 and so on. They take any seat or, if numbered, 0, 1 and so on.
type crowd struct {
	roster.Effects
	roster        *roster.Roster
	size, minSize int
	numbered      bool
	now           time.Time
	pings         map[uint64]uint64
	last          map[uint64]*wire.Frame // that each has been sent
	seated        rootctl.Seated
}

func newCrowd(size, minSize int) *crowd {
	c := &crowd{size: size, minSize: minSize, now: time.Unix(1, 0), pings: map[uint64]uint64{}, last: map[uint64]*wire.Frame{}}
	c.roster = roster.New(c, 0)
	return c
}

func (*crowd) Formed(messages.Formed)     {}
func (*crowd) Closed(messages.Closed)     {}
func (*crowd) Aborted(messages.Aborted)   {}
func (*crowd) Finished(messages.Finished) {}
func (*crowd) Released(rootctl.Released)  {}
func (*crowd) ResizeWanted(string)        {}
func (*crowd) WakeAt(time.Time)           {}
func (c *crowd) Seated(s rootctl.Seated)  { c.seated = s }

func (c *crowd) Send(to roster.Addr, frame *wire.Frame, _ []byte) {
	if c.last[to.Endpoint] = frame; frame.GetPing() != nil {
		c.pings[to.Endpoint] = frame.GetPing().GetRound()
	}
}

func (c *crowd) from(endpoint uint64, frame *wire.Frame) {
	if frame.Rank = wire.NoSeat; c.numbered {
		frame.Rank = uint32(endpoint - 1)
	}
	c.roster.Handle(roster.Addr{Endpoint: endpoint, Port: 1}, frame, c.now)
}

func (c *crowd) checkIn(endpoint uint64, heardOf *wire.Lineage) {
	c.from(endpoint, &wire.Frame{Body: &wire.Frame_CheckIn{CheckIn: &wire.CheckIn{
		Size: uint32(c.size), MinSize: uint32(c.minSize), AnySeat: !c.numbered, Incarnation: endpoint, Start: endpoint, HeardOf: heardOf,
		VacancyTimeoutNs: int64(time.Hour), Place: &wire.Place{Endpoint: endpoint, Level: uint32(wire.OwnLevel)},
	}}})
}

// gather checks in endpoints 1 to count, and lets an epoch form.
func (c *crowd) gather(t *testing.T, count int) {
	t.Helper()
	for endpoint := range uint64(count) {
		c.checkIn(endpoint+1, nil)
	}
	for range 3 {
		for endpoint, round := range c.pings {
			c.from(endpoint, &wire.Frame{Body: &wire.Frame_Pong{Pong: &wire.Pong{Round: round}}})
		}
		c.now = c.now.Add(time.Hour)
		c.roster.Tick(c.now)
	}
	if len(c.seated.Members) != min(count, c.size) {
		t.Fatalf("%d ranks have taken %d of %d seats", count, len(c.seated.Members), c.size)
	}
}

func (c *crowd) dies(endpoint uint64) { c.roster.Down(roster.Addr{Endpoint: endpoint}, "", c.now) }

func TestSparesAreToldWhenNoMemberIsLeft(t *testing.T) {
	c := newCrowd(1, 1)
	if c.gather(t, 2); !c.last[2].GetProgress().GetSpare() {
		t.Fatalf("the spare is told %v", c.last[2])
	}
	c.dies(1)
	if told := c.last[2].GetProgress(); told.GetSpare() || !strings.Contains(told.GetText(), "waiting for rank 0 of the last epoch") {
		t.Errorf("the spare is told %v", told)
	}
}

func TestSpareThatWasAwayWhenTheJobClosedIsRefused(t *testing.T) {
	c := newCrowd(1, 1)
	c.gather(t, 2)
	c.from(1, &wire.Frame{EpochId: c.last[1].GetEpochId(), Body: &wire.Frame_Adopted{Adopted: &wire.Adopted{}}})
	beside := c.last[2].GetProgress().GetBeside()
	c.dies(2)
	c.from(1, &wire.Frame{Body: &wire.Frame_Bye{Bye: &wire.Bye{Final: true}}})
	if c.checkIn(2, beside); c.last[2].GetRefusal().GetKind() != wire.Refusal_CLOSED {
		t.Errorf("the spare that has heard of %v is told %v", beside, c.last[2])
	}
}

func TestThoseWhoWaitToJoinFormNoJobAfterTheFinish(t *testing.T) {
	c := newCrowd(3, 1)
	c.numbered = true
	c.roster.HostedBy(messages.AnyRank)
	c.gather(t, 1)
	c.checkIn(2, nil)
	c.from(1, &wire.Frame{Body: &wire.Frame_Bye{Bye: &wire.Bye{Final: true, Finished: true}}})
	c.checkIn(3, nil) // it will find the root of the host's next Run, if any
	c.roster.Tick(c.now.Add(2 * time.Hour))
	if c.last[2].GetRefusal().GetKind() != wire.Refusal_FINISHED || c.last[3] != nil {
		t.Errorf("the rank that has waited is told %v, and the latecomer %v", c.last[2], c.last[3])
	}
}

// Each look at all claims allocates for each, so memory stands in for time.
func TestCostOfClaimsToAnySeatIsLinear(t *testing.T) {
	for name, seatsFor := range map[string]func(claims int) int{
		"all are seated": func(claims int) int { return claims },
		"half are":       func(claims int) int { return claims / 2 },
		"eight are":      func(int) int { return 8 },
	} {
		cost := func(claims int) uint64 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			c := newCrowd(seatsFor(claims), 1)
			c.gather(t, claims)
			for endpoint := range uint64(claims) {
				c.dies(endpoint + 1)
			}
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		if small, large := cost(2048), cost(8192); large > 6*small {
			t.Errorf("%s: 2,048 claims allocate %d bytes, and four times as many %d", name, small, large)
		}
	}
}

func TestMemberThatWasOutOfTouchKeepsItsSeatFromANumberedSpare(t *testing.T) {
	c := newCrowd(2, 2)
	c.gather(t, 2)
	seat := slices.IndexFunc(c.seated.Members, func(h rootctl.Holder) bool { return h.Start == 1 })
	claim := func(endpoint uint64, in *wire.CheckIn) {
		in.Size, in.MinSize, in.Incarnation, in.Start = 2, 2, endpoint, endpoint
		in.Place = &wire.Place{Endpoint: endpoint, Level: uint32(wire.OwnLevel)}
		c.roster.Handle(roster.Addr{Endpoint: endpoint, Port: 2}, &wire.Frame{Rank: uint32(seat), Body: &wire.Frame_CheckIn{CheckIn: in}}, c.now)
	}
	claim(1, &wire.CheckIn{AnySeat: true, Since: 1, Epoch: 1})
	c.dies(1)
	claim(3, &wire.CheckIn{})
	claim(1, &wire.CheckIn{AnySeat: true, Since: 1, Epoch: 1})
	if refusal := cmp.Or(c.last[1].GetRefusal(), c.last[3].GetRefusal()); refusal != nil {
		t.Errorf("the member or the spare is refused: %v", refusal)
	}
}

// The root's own epoch never took hold. Its ranks come back from another root's later one.
func TestMemberOfALaterEpochKeepsItsSeatThere(t *testing.T) {
	c := newCrowd(2, 2)
	c.gather(t, 2)
	for endpoint := uint64(1); endpoint <= 2; endpoint++ {
		c.roster.Down(roster.Addr{Endpoint: endpoint}, "", c.now)
	}
	for endpoint, seat := range []uint32{1, 0} {
		endpoint := uint64(endpoint + 1)
		c.roster.Handle(roster.Addr{Endpoint: endpoint, Port: 1}, &wire.Frame{Rank: seat, EpochId: 77, Body: &wire.Frame_CheckIn{CheckIn: &wire.CheckIn{
			Size: 2, AnySeat: true, Incarnation: endpoint, Start: endpoint, Epoch: 2, Since: 1, LastEpochId: 77,
			Place: &wire.Place{Endpoint: endpoint, Level: uint32(wire.OwnLevel)},
		}}}, c.now)
	}
	for _, h := range c.roster.Active() {
		if want := 2 - int(h.Addr.Endpoint); h.Rank != want {
			t.Errorf("endpoint %d has seat %d, want %d", h.Addr.Endpoint, h.Rank, want)
		}
	}
	if got := len(c.roster.Active()); got != 2 {
		t.Errorf("%d ranks are at work, want 2", got)
	}
}

func TestReleasedRankStaysOutIfItMissesTheNews(t *testing.T) {
	c := newCrowd(2, 2)
	c.gather(t, 3)
	c.roster.OnPlan(rootctl.Plan{Leaving: []uint64{3}}, c.now)
	c.roster.OnPlan(rootctl.Plan{}, c.now)
	delete(c.last, 3)
	if c.checkIn(3, nil); c.last[3].GetRefusal().GetKind() != wire.Refusal_EVICTED {
		t.Errorf("it is told %v", c.last[3])
	}
}
