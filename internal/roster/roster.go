// Package roster is the root's state: who holds each rank, and which epoch they
// are in. It never accuses a rank merely for losing touch with the root, because
// a formed group must outlive its root.
package roster

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/probe"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/table"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// smallTable is the longest table that the root sends to every rank. A longer
// one goes to a few, and ranks pass it on.
const smallTable = 8 << 10

// Addr is a port on an endpoint that is connected to the root.
type Addr struct {
	Endpoint uint64
	Port     uint32
}

// Effects carries out what the roster decides.
type Effects interface {
	// Send is through with the frame when it returns, unless that has a payload.
	Send(to Addr, frame *wire.Frame, payload []byte)
	Formed(messages.Formed)
	Aborted(messages.Aborted)
	Unresponsive(messages.Unresponsive)
	Closed(messages.Closed)
	Finished(messages.Finished)
	Needed(rootctl.Needed)
}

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
	rank    int
	epochID uint64 // of the epoch that it runs in, if any
	at      time.Time
}

func (c *claim) member() messages.Member {
	m := table.MemberAt(c.GetPlace())
	m.Rank, m.Since = c.rank, c.GetSince()
	return m
}

type seat struct {
	state     seatState
	holder    *claim // the latest, even after it has left
	connected bool
	silence   string // why the root lost touch, if the holder merely fell silent
	left      bool   // the holder has closed all of its groups
	last      tenure
	displaced uint64 // the incarnation that the holder has replaced
	// Rivals claim the seat, and probers suspect its holder. Both wait to hear whether
	// the holder is alive.
	rivals  []*claim
	witness probe.Witness[Addr]
}

func (s *seat) live() bool { return s.connected && (s.state == waiting || s.state == running) }

// active reports whether the holder has a group open, and is in touch.
func (s *seat) active() bool {
	return s.connected && !s.left && (s.state == running || s.state == closed)
}

// Roster is the state of one job.
type Roster struct {
	effects Effects
	seats   []seat
	counts  [closed + 1]int
	// byEndpoint lists the ranks that each endpoint has claimed.
	byEndpoint map[uint64]ranges.Set
	silent     []int // not yet reported as unresponsive

	epoch, epochID uint64
	table          []byte
	poison         *wire.Cause
	gone           ranges.Set // have closed all of their groups in good health

	retirees     map[int]retiree // by rank
	ended        *wire.Refusal
	finish       finish
	conflict     conflict
	levels       levelBounds
	progress     progressCache
	confirmation confirmation
}

// New returns an empty roster. The first check-in sets its size.
func New(effects Effects, lastEpoch uint64) *Roster {
	return &Roster{effects: effects, epoch: lastEpoch, byEndpoint: map[uint64]ranges.Set{}}
}

// Epoch returns the last one that is known to have formed.
func (r *Roster) Epoch() uint64 { return r.epoch }

// Handle takes in a frame from a rank.
func (r *Roster) Handle(from Addr, f *wire.Frame, now time.Time) {
	rank := int(f.GetRank())
	if in := f.GetCheckIn(); in != nil {
		r.checkIn(&claim{in, from, rank, f.GetEpochId(), now}, now)
		return
	}
	if rank >= len(r.seats) {
		return
	}
	s := &r.seats[rank]
	inEpoch := r.epochID != 0 && f.GetEpochId() == r.epochID
	holds := s.holder != nil && s.holder.addr == from
	switch body := f.GetBody().(type) {
	case *wire.Frame_Poll:
		r.poll(s, from, body.Poll.GetLeaving(), now)
	case *wire.Frame_Poison:
		if inEpoch {
			r.poisonEpoch(rank, body.Poison)
		}
	case *wire.Frame_Quit:
		if closed := int(body.Quit.GetClosed()); inEpoch && closed < len(r.seats) {
			r.effects.Needed(rootctl.Needed{Rank: closed, By: rank, Collective: body.Quit.GetNumber() != 0})
		}
	case *wire.Frame_WantTable:
		if inEpoch && holds && r.table != nil {
			r.sendTable(s)
		}
	case *wire.Frame_Probe:
		if inEpoch {
			r.onProbe(probe.Prober[Addr]{Addr: from, Seat: rank, Trouble: body.Probe.GetTrouble()}, int(body.Probe.GetRank()))
		}
	case *wire.Frame_Pong:
		if round := body.Pong.GetRound(); round != 0 {
			r.onConfirmed(from.Endpoint, round)
		} else if holds {
			r.alive(s, now)
		}
	case *wire.Frame_Bye:
		if body.Bye.GetFinished() && holds {
			r.noteFinish(s.holder.GetEpoch())
		} else if body.Bye.GetFinished() && inEpoch {
			r.noteFinish(r.epoch)
		}
		if holds {
			r.bye(s, body.Bye, now)
		}
	}
}

func (r *Roster) setState(s *seat, state seatState) {
	if s.state == waiting {
		r.confirmation.withdraw(s.holder)
	}
	r.counts[s.state]--
	r.counts[state]++
	s.state = state
}

func (r *Roster) send(to *claim, frame *wire.Frame) { r.effects.Send(to.addr, frame, nil) }

func (r *Roster) refuse(c *claim, refusal *wire.Refusal) {
	r.send(c, &wire.Frame{Body: &wire.Frame_Refusal{Refusal: refusal}})
}

// each visits the connected holders that are in one of the states.
func (r *Roster) each(visit func(*seat), states ...seatState) {
	for i := range r.seats {
		if s := &r.seats[i]; s.connected && !s.left && slices.Contains(states, s.state) {
			visit(s)
		}
	}
}

func (r *Roster) form() {
	r.epoch++
	r.epochID, r.poison, r.gone, r.silent = rand.Uint64()|1, nil, nil, nil
	r.finish.outsider = nil
	checkIns, ports := make([]*wire.CheckIn, len(r.seats)), make([]uint32, len(r.seats))
	for i := range r.seats {
		s := &r.seats[i]
		r.setState(s, running)
		s.holder.epochID, s.holder.Epoch = r.epochID, r.epoch
		s.last = tenure{s.holder.GetStart(), r.epoch}
		if s.holder.Since == 0 {
			s.holder.Since = r.epoch
		}
		checkIns[i], ports[i] = s.holder.CheckIn, s.holder.addr.Port
	}
	r.table = table.Encode(checkIns, ports)
	r.effects.Formed(messages.Formed{Epoch: r.epoch})
	news := &wire.Frame{EpochId: r.epochID, Body: &wire.Frame_Formed{Formed: &wire.Formed{Epoch: r.epoch}}}
	for i := range r.seats {
		if len(r.table) <= smallTable || i == 0 || i == len(r.seats)/2 {
			r.sendTable(&r.seats[i])
		} else {
			r.send(r.seats[i].holder, news)
		}
	}
}

// catchUp takes in an epoch that an earlier root may have formed.
func (r *Roster) catchUp(epoch uint64) {
	if epoch > r.epoch {
		r.epoch, r.epochID, r.table, r.poison, r.gone = epoch, 0, nil, nil, nil
	}
}

func (r *Roster) sendTable(s *seat) {
	frame := &wire.Frame{EpochId: r.epochID, Body: &wire.Frame_Table{Table: &wire.Formed{Epoch: r.epoch}}}
	r.effects.Send(s.holder.addr, frame, r.table)
}

// poisonEpoch relays the first poison of the world group to all of it.
func (r *Roster) poisonEpoch(reporter int, cause *wire.Cause) {
	if r.poison != nil {
		return
	}
	r.poison = cause
	r.effects.Aborted(messages.Aborted{Rank: reporter, Epoch: r.epoch, Err: fault.OfCause(cause, len(r.seats))})
	r.each(func(s *seat) { r.sendPoison(s.holder.addr, r.epochID, cause) }, running)
	r.reportSilent()
}

func (r *Roster) sendPoison(to Addr, epochID uint64, cause *wire.Cause) {
	r.effects.Send(to, &wire.Frame{EpochId: epochID, Body: &wire.Frame_Poison{Poison: cause}}, nil)
}

// End ends the job for every rank, present and future, but those that have finished.
func (r *Roster) End(cause error) {
	if r.ended != nil {
		return
	}
	var blamed []int
	if err, ok := errors.AsType[*messages.Error](cause); ok && err != nil {
		blamed = slices.DeleteFunc(slices.Clone(err.Ranks), func(rank int) bool { return rank < 0 || rank >= limits.Size })
	}
	r.ended = fault.Refusal(wire.Refusal_ABORTED, blamed, "the job was ended at its root: %s", fault.Reason(cause))
	r.each(func(s *seat) {
		if !r.inFinishedEpoch(s.holder) {
			r.refuse(s.holder, r.ended)
		}
	}, running, closed)
	r.refuseWaiting(r.ended, func(*claim) bool { return true })
}

// refuseWaiting returns how many it has refused.
func (r *Roster) refuseWaiting(refusal *wire.Refusal, which func(*claim) bool) int {
	return r.refuseEach(func(c *claim) *wire.Refusal {
		if which(c) {
			return refusal
		}
		return nil
	})
}

// refuseEach refuses the waiting claims for which there is a refusal, and counts them.
func (r *Roster) refuseEach(refusalFor func(*claim) *wire.Refusal) (refused int) {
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
	return refused
}

// Farewell tells ranks what they could no longer ask a root that has stopped.
func (r *Roster) Farewell(now time.Time) {
	r.progress = progressCache{}
	r.each(func(s *seat) { r.sendProgress(s.holder.addr, now) }, waiting)
	if refusal := r.closedRefusal(); refusal != nil {
		r.each(func(s *seat) { r.refuse(s.holder, refusal) }, running)
	}
}

// closedRefusal returns why no rank can rejoin, if one has closed or cannot be replaced.
func (r *Roster) closedRefusal() *wire.Refusal {
	if r.counts[closed] == 0 {
		return r.irreplaceable()
	}
	i := slices.IndexFunc(r.seats, func(s seat) bool { return s.state == closed })
	return fault.NoNextEpoch(r.seats[i].holder.member())
}
