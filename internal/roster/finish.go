package roster

import (
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// finish is what the root knows of the last epoch in which every rank's work came to
// its end. Whoever forms an epoch after that is at its next Run. A replacement is
// still at its first, and so must be kept out.
type finish struct {
	epoch uint64 // 0 if there is none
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

// HostedBy notes that the root runs inside a rank, and so stops when that closes.
func (r *Roster) HostedBy(rank int) { r.finish.hosted, r.finish.hostRank = true, rank }

// StartOver lets anybody form the next epoch, since the whole job is done again.
func (r *Roster) StartOver() {
	r.finish = finish{void: r.epoch, hosted: r.finish.hosted, hostRank: r.finish.hostRank}
}

// Finished reports whether the last epoch has finished, and nobody waits for another.
func (r *Roster) Finished() bool {
	return r.epoch > 0 && r.finish.epoch == r.epoch && r.counts[waiting] == 0
}

func (r *Roster) inFinishedEpoch(c *claim) bool {
	return veteran(c) && c.GetEpoch() == r.finish.epoch
}

// noteFinish tells the ranks of that epoch, and turns away those who wait in vain.
func (r *Roster) noteFinish(epoch uint64) {
	if epoch <= max(r.finish.epoch, r.finish.void) {
		return
	}
	r.finish.epoch = epoch
	r.catchUp(epoch)
	r.effects.Finished(messages.Finished{Epoch: epoch})
	refusal := fault.Finished()
	r.each(func(s *seat) {
		if r.inFinishedEpoch(s.holder) {
			r.refuse(s.holder, refusal)
		}
	}, running, closed)
	r.refuseEach(r.refusalAfterFinish)
}

// settledByFinish deals with a claim that a finish keeps from its seat, and reports
// whether this was one.
func (r *Roster) settledByFinish(c *claim) bool {
	f := &r.finish
	if c.epochID == 0 && c.GetFinished() > max(f.claimed, f.void) {
		f.claimed = c.GetFinished()
		r.noteFinish(f.claimed)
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

func (r *Roster) hostIsLeaving() bool {
	f := &r.finish
	return f.hosted && f.hostRank < len(r.seats) && r.seats[f.hostRank].holder != nil && r.inFinishedEpoch(r.seats[f.hostRank].holder)
}

// refusalAfterFinish returns nil for a claim that may go on.
func (r *Roster) refusalAfterFinish(c *claim) *wire.Refusal {
	switch {
	case r.finish.epoch == 0 || c.GetEpoch() > r.finish.epoch || newcomer(c) && r.tookPart(c):
		return nil
	case r.inFinishedEpoch(c):
		return fault.Finished()
	case veteran(c):
		return fault.Refusal(wire.Refusal_EVICTED, []int{c.rank}, "%s was given up for lost, and the job has finished without it", fault.Who(c.member()))
	}
	r.finish.outsider = c
	kind := wire.Refusal_FINISHED
	if c.GetStart() == 0 {
		kind = wire.Refusal_CLOSED // the first release's Run takes FINISHED for its own success
	}
	return fault.Refusal(kind, nil, "the job is over: every rank finished its work in epoch %d, and %s had no part in that",
		r.finish.epoch, fault.Who(c.member()))
}

func (r *Roster) tookPart(c *claim) bool {
	f, last := &r.finish, r.seats[c.rank].last
	switch {
	case f.hosted:
		// It may have heard of the finish from a rank of a script's previous program.
		// That is no reason to keep out the next, which knows of none.
		return c.GetFinished() >= f.claimed
	case last.epoch >= f.epoch:
		return c.GetStart() != 0 && c.GetStart() == last.start
	}
	return c.GetFinished() >= f.epoch
}

// irreplaceable returns why no rank can rejoin, if one has been lost after a finish
// and its replacement kept out.
func (r *Roster) irreplaceable() *wire.Refusal {
	c := r.finish.outsider
	if c == nil || c.rank >= len(r.seats) || r.seats[c.rank].live() || r.seats[c.rank].state == closed {
		return nil
	}
	return fault.Refusal(wire.Refusal_CLOSED, []int{c.rank},
		"rank %d is lost, and the group cannot form again: an earlier Run has finished, in which its replacement (%s pid %d) had no part",
		c.rank, c.member().Host, c.member().PID)
}

// releaseStranded fails the ranks that wait to rejoin an irreplaceable one.
func (r *Roster) releaseStranded() {
	if refusal := r.irreplaceable(); refusal != nil && r.counts[waiting] > 0 {
		r.refuseWaiting(refusal, veteran)
	}
}
