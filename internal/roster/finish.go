package roster

import (
	"slices"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// finish is what the root knows of the last epoch in which every rank's work came to
// its end. Whoever forms an epoch after that is at its next Run. A replacement is
// still at its first, and so must be kept out.
type finish struct {
	*job
	lineage *lineage

	last uint64 // its number, or 0 if there is none
	// starts took part in it. They are only gathered for claims to any seat.
	starts map[uint64]bool
	// servedLast is set if this root was that epoch's.
	servedLast bool
	// claimed is the highest that a waiting rank has stated. A root that is newer
	// than the finish has nothing else to go by.
	claimed uint64
	// No epoch up to void counts, because the job has started over since.
	void uint64
	// outsider is the last claim that was kept out, until an epoch forms.
	outsider *claim

	hosted   bool
	hostRank int
}

// tenure names the start that held a seat in an epoch.
type tenure struct{ start, epoch uint64 }

func (r *finish) startOver() {
	*r = finish{job: r.job, lineage: r.lineage, void: r.epoch, hosted: r.hosted, hostRank: r.hostRank}
}

func (r *finish) includes(c *claim) bool {
	return veteran(c) && c.GetEpoch() == r.last
}

// note tells the ranks of that epoch, and turns away those who wait in vain.
func (r *finish) note(epoch uint64) {
	if epoch <= max(r.last, r.void) {
		return
	}
	r.last, r.starts, r.servedLast = epoch, nil, r.lineage.own && epoch == r.epoch
	if r.catchUp(epoch); epoch == r.epoch {
		r.lineage.end() // the next Run waits for none of its members
	}
	r.effects.Finished(messages.Finished{Epoch: epoch})
	refusal := fault.Finished()
	r.each(func(s *seat) {
		if r.includes(s.holder) {
			r.refuse(s.holder, refusal)
		}
	}, running, closed)
	if r.elastic() { // those who have waited to join it, even if their start has run other ranks too
		r.refuseWaiting(refusal, func(c *claim) bool { return newcomer(c) && c.GetFinished() < epoch })
	}
	r.refuseEach(r.refusalAfterFinish)
}

// settles deals with a claim that a finish keeps from its seat, and reports
// whether this was one.
func (r *finish) settles(c *claim) bool {
	if c.epochID == 0 && c.GetFinished() > max(r.claimed, r.void) {
		r.claimed = c.GetFinished()
		r.note(r.claimed)
		r.refuseEach(r.refusalAfterFinish) // even if the finish itself was no news
	}
	if newcomer(c) && r.hostIsLeaving() {
		return true // it dials again when this root has stopped, and finds the next Run's
	}
	refusal := r.refusalAfterFinish(c)
	if refusal != nil {
		r.refuse(c, refusal)
		r.releaseStranded()
	}
	return refusal != nil
}

func (r *finish) hostIsLeaving() bool {
	if r.hosted && r.elastic() && r.servedLast {
		return true // in whichever seat, or as a spare
	}
	return r.hosted && r.hostRank >= 0 && r.hostRank < len(r.seats) && r.seats[r.hostRank].holder != nil && r.includes(r.seats[r.hostRank].holder)
}

// refusalAfterFinish returns nil for a claim that may go on.
func (r *finish) refusalAfterFinish(c *claim) *wire.Refusal {
	switch {
	case r.last == 0 || c.GetEpoch() > r.last || newcomer(c) && r.tookPart(c):
		return nil
	case r.includes(c):
		return fault.Finished()
	case veteran(c):
		return fault.Refusal(wire.Refusal_EVICTED, blame(c), "%s was given up for lost, and the job has finished without it", fault.Who(c.member()))
	}
	r.outsider = c
	kind := wire.Refusal_FINISHED
	if c.GetStart() == 0 {
		kind = wire.Refusal_CLOSED // the first release's Run takes FINISHED for its own success
	}
	return fault.Refusal(kind, nil, "the job is over: every rank finished its work in epoch %d, and %s had no part in that",
		r.last, fault.Who(c.member()))
}

func (r *finish) tookPart(c *claim) bool {
	switch {
	case r.hosted:
		// It may have heard of the finish from a rank of a script's previous program.
		// That is no reason to keep out the next, which knows of none.
		return c.GetFinished() >= r.claimed
	case c.GetAnySeat() && r.gatherStarts():
		return r.starts[c.GetStart()] || c.GetFinished() >= r.last
	case !c.GetAnySeat() && r.seats[c.rank].last.epoch >= r.last:
		return c.GetStart() != 0 && c.GetStart() == r.seats[c.rank].last.start
	}
	return c.GetFinished() >= r.last
}

// gatherStarts reports whether any start is known to have taken part.
func (r *finish) gatherStarts() bool {
	if r.starts == nil {
		r.starts = map[uint64]bool{}
		for i := range r.seats {
			if last := r.seats[i].last; last.epoch >= r.last {
				r.starts[last.start] = true
			}
		}
	}
	return len(r.starts) > 0
}

// irreplaceable returns why no rank can rejoin, if one has been lost after a finish
// and its replacement kept out.
func (r *finish) irreplaceable() *wire.Refusal {
	c := r.outsider
	if c == nil || r.elastic() || c.rank < 0 || c.rank >= len(r.seats) || r.seats[c.rank].live() || r.seats[c.rank].state == closed {
		return nil
	}
	return fault.Refusal(wire.Refusal_CLOSED, []int{c.rank},
		"rank %d is lost, and the group cannot form again: an earlier Run has finished, in which its replacement (%s pid %d) had no part",
		c.rank, c.member().Host, c.member().PID)
}

// releaseStranded fails the ranks that wait to rejoin an irreplaceable one.
func (r *finish) releaseStranded() {
	if refusal := r.irreplaceable(); refusal != nil && r.counts[waiting] > 0 {
		r.refuseWaiting(refusal, veteran)
	}
}

// closedRefusal returns why no rank can rejoin, if one has closed or cannot be replaced.
func (r *finish) closedRefusal() *wire.Refusal {
	if r.counts[closed] == 0 {
		return r.irreplaceable()
	}
	i := slices.IndexFunc(r.seats, func(s seat) bool { return s.state == closed })
	return fault.NoNextEpoch(r.seats[i].holder.member())
}
