package roster

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/forming"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/wire"
)

// maxRefusals bounds the evicted ranks that are remembered. Each has been told, unless
// it was out of touch, and then comes back as any rank does that was left out.
const maxRefusals = 4096

// evictions vacates the seats of live members: one that a rank has asked for, and those
// that keep the others waiting to rejoin.
type evictions struct {
	*job
	lineage *lineage

	lastEpoch uint64 // in which a rank's request has counted
	pending   []*wire.Evict
	refusals  map[uint64]*wire.Refusal // by incarnation
	refused   []uint64                 // its keys, oldest first

	// These are about the forming whose rejoinedAt is watched.
	watched, waitingFrom, lookAt time.Time
	timeout                      time.Duration
	waiter                       *claim
}

// refuseForGood repeats the refusal should the rank miss it, and check in again.
func (e *evictions) refuseForGood(c *claim, refusal *wire.Refusal) {
	if e.refusals == nil {
		e.refusals = map[uint64]*wire.Refusal{}
	}
	e.refusals[c.GetIncarnation()] = refusal
	if e.refused = append(e.refused, c.GetIncarnation()); len(e.refused) > maxRefusals {
		delete(e.refusals, e.refused[0])
		e.refused = e.refused[1:]
	}
	e.refuse(c, refusal)
}

func (e *evictions) onRequest(request *wire.Evict) {
	if request.GetEpoch() == e.epoch && e.lastEpoch != e.epoch && e.lineage.members.Has(int(request.GetRank())) {
		e.lastEpoch, e.pending = e.epoch, append(e.pending, request)
	}
}

// carryOut evicts the members that are due. One that this root has not heard from has to
// check in first.
func (e *evictions) carryOut() {
	e.pending = slices.DeleteFunc(e.pending, func(request *wire.Evict) bool {
		if request.GetEpoch() != e.epoch {
			return true
		}
		s := &e.seats[request.GetRank()]
		known := s.holder != nil && e.lineage.isMember(s.holder)
		if known {
			e.evict(s, fault.Text(request.GetText()))
		}
		return known
	})
}

func (e *evictions) evict(s *seat, why string) {
	c := s.holder
	if s.evicted || s.state == closed {
		return
	}
	refusal := fault.Refusal(wire.Refusal_EVICTED, []int{c.rank}, "%s", why)
	var addr Addr
	if s.connected {
		addr = c.addr
		e.lineage.markDead(c.rank, e.epoch)
	}
	e.effects.Evicted(rootctl.Evicted{Holder: c.holder(), Why: why}, addr)
	e.poisonEpoch(c.rank, fault.Cause(wire.Cause_LOST, []int{c.rank}, "%s", why))
	e.refuseForGood(c, refusal)
	e.vacate(s)
	s.evicted, s.silence = true, ""
}

// onRejoin starts the clock of the first member to wait with a StuckTimeout.
func (e *evictions) onRejoin(c *claim, now time.Time) {
	if timeout := time.Duration(c.GetStuckTimeoutNs()); timeout > 0 && !e.watching() {
		e.watched, e.waitingFrom, e.timeout, e.waiter = e.rejoinedAt, now, timeout, c
		e.lookAfter(timeout, now)
	}
}

func (e *evictions) watching() bool {
	return e.waiter != nil && e.watched.Equal(e.rejoinedAt) && e.counts[waiting] > 0
}

func (e *evictions) lookAfter(wait time.Duration, now time.Time) {
	e.lookAt = now.Add(wait)
	e.effects.WakeAt(e.lookAt)
}

// tend asks the members that have not rejoined in time whether they are in a call.
func (e *evictions) tend(now time.Time) {
	switch late := now.Sub(e.lookAt); {
	case !e.watching():
		return
	case late < 0:
		e.effects.WakeAt(e.lookAt)
		return
	case late > e.timeout/2: // this process has stood still, and they may have too
		e.waitingFrom = now
		e.lookAfter(e.timeout, now)
		return
	}
	slow := false
	for rank := range e.seats {
		if e.lineage.standing(rank) != forming.Running {
			continue
		}
		if slow = true; now.Sub(e.waitingFrom) >= 2*e.timeout {
			e.evictSlow(rank, "", now)
		} else {
			e.send(e.seats[rank].holder, &wire.Frame{Body: &wire.Frame_AreYouBusy{AreYouBusy: &wire.AreYouBusy{}}})
		}
	}
	if slow {
		e.lookAfter(e.timeout/4, now)
	}
}

func (e *evictions) onAnswer(rank int, answer *wire.Busy, now time.Time) {
	if e.watching() && !answer.GetInCall() && now.Sub(e.waitingFrom) >= e.timeout && e.lineage.standing(rank) == forming.Running {
		e.evictSlow(rank, " in its own code", now)
	}
}

func (e *evictions) evictSlow(rank int, state string, now time.Time) {
	cause := fault.Lost(e.seats[rank].holder.member(), "it is stuck%s, and has kept %s waiting to rejoin for %v (StuckTimeout is %v)",
		state, fault.Who(e.waiter.member()), now.Sub(e.waitingFrom).Round(10*time.Millisecond), e.timeout)
	e.pending = append(e.pending, &wire.Evict{Rank: uint32(rank), Epoch: e.epoch, Text: cause.GetText()})
}
