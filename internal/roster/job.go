package roster

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/probe"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/table"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

type seatState int

const (
	vacant  seatState = iota // never held, or its holder died while waiting
	gaveUp                   // its holder ran out of patience
	waiting                  // for the next epoch
	running
	closed // has closed the world group
)

// claim is a check-in.
type claim struct {
	*wire.CheckIn
	addr    Addr
	rank    int    // AnyRank while it waits for any seat
	epochID uint64 // of the epoch that it runs in, if any
	at      time.Time
	arrival int    // its place in the lobby's order
	round   uint64 // the last confirmation that has asked after it
	// isSpare is set once it has been told that it may have to wait for long, and toldOf is
	// the id of the last epoch that it was told of.
	isSpare bool
	toldOf  uint64
	// refuseAt is set for a rival once its seat's holder has shown itself alive.
	refuseAt time.Time
}

func (c *claim) holder() rootctl.Holder {
	return rootctl.Holder{Start: c.GetStart(), Member: c.member()}
}

func (c *claim) where() string { return fmt.Sprintf("%s pid %d", c.member().Host, c.member().PID) }

func (c *claim) member() messages.Member {
	m := table.MemberAt(c.GetPlace())
	m.Rank, m.Since = c.rank, c.GetSince()
	return m
}

type seat struct {
	state       seatState
	holder      *claim // the latest, even after it has left
	connected   bool
	silence     string // why the root lost touch, if the holder merely fell silent
	evicted     bool   // the holder
	left        bool   // the holder has closed all of its groups
	last        tenure
	knowsResize bool   // the holder has been told why the next epoch would differ
	displaced   uint64 // the incarnation that the holder has replaced
	// Rivals claim the seat, and probers suspect its holder. Both wait to hear whether
	// the holder is alive.
	rivals  []*claim
	witness probe.Witness[Addr]
}

func (s *seat) seat(c *claim) {
	s.holder, s.connected, s.silence, s.left, s.evicted, s.knowsResize = c, true, "", false, false, false
}

func (s *seat) live() bool { return s.connected && (s.state == waiting || s.state == running) }

// heldByAnyRank counts a member that is out of touch, since a claim to its seat's number is
// no sign that it has been replaced.
func (s *seat) heldByAnyRank() bool {
	return (s.live() || s.state == running) && s.holder.GetAnySeat()
}

// active reports whether the holder has a group open, and is in touch.
func (s *seat) active() bool {
	return s.connected && !s.left && (s.state == running || s.state == closed)
}

// job is the seats and the epoch, which all of the roster's parts work on.
type job struct {
	effects Effects
	seats   []seat
	minSize int
	counts  [closed + 1]int
	// byEndpoint lists the ranks that each endpoint has claimed.
	byEndpoint map[uint64]ranges.Set
	silent     []int   // not yet reported as unresponsive
	freed      []*seat // whose rivals have yet to be admitted
	lobby      lobby

	epoch, epochID uint64
	table          []byte
	poison         *wire.Cause
	gone           ranges.Set // have closed all of their groups in good health
	closedIn       uint64     // the last epoch that a member has closed
	// rejoinedAt is when the first member of the epoch asked for the next one, and
	// rejoinTimeout the longest FailureTimeout of any that has.
	rejoinedAt    time.Time
	rejoinTimeout time.Duration

	ended        *wire.Refusal
	confirmation confirmation
	// changed is set when the next epoch has to be thought about again.
	changed bool
}

// elastic reports whether an epoch may form without a claim by number on each seat.
func (r *job) elastic() bool { return r.minSize < len(r.seats) || r.lobby.used }

// healthy reports whether an epoch is at work, and none of its members waits for another.
func (r *job) healthy() bool {
	return r.poison == nil && r.rejoinedAt.IsZero() && r.counts[running] > 0 &&
		slices.ContainsFunc(r.seats, func(s seat) bool { return s.connected && s.state == running })
}

func (r *job) setState(s *seat, state seatState) {
	if s.state == waiting {
		r.confirmation.withdraw(s.holder)
	}
	r.changed = true
	r.counts[s.state]--
	r.counts[state]++
	s.state = state
}

// vacate is for a holder that may live on, but not in this seat.
func (r *job) vacate(s *seat) {
	r.setState(s, vacant)
	if s.connected = false; len(s.rivals) > 0 {
		r.freed = append(r.freed, s)
	}
	r.answerProbers(s, wire.ProbeResult_UNKNOWN)
}

func (r *job) send(to *claim, frame *wire.Frame) { r.effects.Send(to.addr, frame, nil) }

func (r *job) refuse(c *claim, refusal *wire.Refusal) {
	r.send(c, &wire.Frame{Body: &wire.Frame_Refusal{Refusal: refusal}})
}

// each visits the connected holders that are in one of the states.
func (r *job) each(visit func(*seat), states ...seatState) {
	for i := range r.seats {
		if s := &r.seats[i]; s.connected && !s.left && slices.Contains(states, s.state) {
			visit(s)
		}
	}
}

// eachWaiting visits all who wait, with a seat or without.
func (r *job) eachWaiting(visit func(*claim)) {
	r.each(func(s *seat) { visit(s.holder) }, waiting)
	for _, c := range r.lobby.inOrder() {
		visit(c)
	}
}

// waiters counts them.
func (r *job) waiters() int { return r.counts[waiting] + len(r.lobby.spares) }

// catchUp takes in an epoch that an earlier root may have formed.
func (r *job) catchUp(epoch uint64) {
	if epoch > r.epoch {
		r.epoch, r.epochID, r.table, r.poison, r.gone, r.rejoinedAt = epoch, 0, nil, nil, nil, time.Time{}
	}
}

func (r *job) sendTable(s *seat) {
	frame := &wire.Frame{EpochId: r.epochID, Body: &wire.Frame_Table{Table: &wire.Formed{Epoch: r.epoch}}}
	r.effects.Send(s.holder.addr, frame, r.table)
}

// poisonEpoch relays the first poison of the world group to all of it.
func (r *job) poisonEpoch(reporter int, cause *wire.Cause) {
	if r.poison != nil {
		return
	}
	r.poison, r.changed = cause, true
	r.effects.Aborted(messages.Aborted{Rank: reporter, Epoch: r.epoch, Err: fault.OfCause(cause, len(r.seats))})
	r.each(func(s *seat) { r.sendPoison(s.holder.addr, r.epochID, cause) }, running)
	r.reportSilent()
}

func (r *job) sendPoison(to Addr, epochID uint64, cause *wire.Cause) {
	r.effects.Send(to, &wire.Frame{EpochId: epochID, Body: &wire.Frame_Poison{Poison: cause}}, nil)
}

// tellLeftBehind ends the epoch of a rank that still runs in an earlier one.
func (r *job) tellLeftBehind(c *claim) {
	r.sendPoison(c.addr, c.epochID, fault.Lost(c.member(), "the others have moved on to epoch %d", r.epoch))
}

// refuseWaiting returns how many it has refused.
func (r *job) refuseWaiting(refusal *wire.Refusal, which func(*claim) bool) int {
	return r.refuseEach(func(c *claim) *wire.Refusal {
		if which(c) {
			return refusal
		}
		return nil
	})
}

// refuseEach refuses the waiting claims for which there is a refusal, and counts them.
func (r *job) refuseEach(refusalFor func(*claim) *wire.Refusal) (refused int) {
	refuse := func(c *claim) bool {
		refusal := refusalFor(c)
		if refusal != nil {
			r.refuse(c, refusal)
			refused++
		}
		return refusal != nil
	}
	for i := range r.seats {
		s := &r.seats[i]
		if s.state == waiting && refuse(s.holder) {
			r.setState(s, vacant)
		}
		s.rivals = slices.DeleteFunc(s.rivals, refuse)
	}
	r.dropSpares(refuse)
	return refused
}

func (r *job) noteEndpoint(c *claim) {
	if claimed := r.byEndpoint[c.addr.Endpoint]; !claimed.Has(c.rank) {
		r.byEndpoint[c.addr.Endpoint] = claimed.Union(ranges.Of(c.rank))
	}
}

// reportSilent names the silent ranks once the job can no longer do without them, or
// no rank is left to judge them. Until then, the root's own link may be all that failed.
func (r *job) reportSilent() {
	if len(r.silent) == 0 {
		return
	}
	unwatched := !slices.ContainsFunc(r.seats, func(s seat) bool { return s.active() })
	r.silent = slices.DeleteFunc(r.silent, func(rank int) bool {
		s := &r.seats[rank]
		needed := s.state == vacant || r.poison != nil || r.counts[waiting] > 0 && (!r.elastic() || !r.healthy()) || unwatched
		if s.silence != "" && needed {
			r.effects.Unresponsive(messages.Unresponsive{Member: s.holder.member()})
		}
		return s.silence == "" || needed
	})
}
