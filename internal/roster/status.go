package roster

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Holder is where a rank is reached.
type Holder struct {
	Rank int
	Addr Addr
}

// Active returns the ranks that can say what they are doing.
func (r *Roster) Active() (active []Holder) {
	r.each(func(s *seat) { active = append(active, Holder{s.holder.rank, s.holder.addr}) }, running, closed)
	return active
}

// Rejoining returns the ranks that wait for the next epoch, and have been in one before.
func (r *Roster) Rejoining() (rejoining []Holder) {
	r.each(func(s *seat) {
		if s.holder.GetEpoch() > 0 {
			rejoining = append(rejoining, Holder{s.holder.rank, s.holder.addr})
		}
	}, waiting)
	return rejoining
}

// Waiting returns the ranks that wait for the next epoch.
func (r *Roster) Waiting() ranges.Set {
	var ranks []int
	r.each(func(s *seat) { ranks = append(ranks, s.holder.rank) }, waiting)
	return ranges.Of(ranks...)
}

// Reach returns the port of a rank, if it is connected.
func (r *Roster) Reach(rank int) (Addr, error) {
	switch {
	case rank >= len(r.seats):
		return Addr{}, fmt.Errorf("rank %d is out of range for size %d", rank, len(r.seats))
	case !r.seats[rank].connected || r.seats[rank].left:
		return Addr{}, fmt.Errorf("rank %d is not connected to the root", rank)
	}
	return r.seats[rank].holder.addr, nil
}

// Status describes the job. Asked holds nil for the ranks that did not answer.
func (r *Roster) Status(asked map[int]*wire.Activity, now time.Time) *wire.Status {
	status := &wire.Status{Epoch: r.epoch, Cause: r.poison.GetText(), Seats: make([]*wire.Status_Seat, len(r.seats))}
	state := messages.JobRunning
	switch {
	case r.Finished():
		state, status.Cause = messages.JobEnded, fault.Finished().GetCause().GetText()
	case r.ended != nil:
		state, status.Cause = messages.JobEnded, r.ended.GetCause().GetText()
	case r.epoch == 0 || r.waiters() > 0 && (!r.elastic() || !r.goesOn()):
		state = messages.JobForming
	case r.counts[closed] == cmp.Or(r.lineage.members.Len(), len(r.seats)) && len(r.Active()) == 0:
		state = messages.JobEnded
	case r.poison != nil:
		state = messages.JobPoisoned
	}
	if status.State = string(state); r.elastic() {
		r.describeElastic(status, state, now)
	}
	for rank := range r.seats {
		s := &r.seats[rank]
		activity, wasAsked := asked[rank]
		if s.state == waiting {
			activity = &wire.Activity{
				Waits:  []*wire.Activity_Wait{{Op: "join", AgeNs: int64(now.Sub(s.holder.at))}},
				Totals: activity.GetTotals(), Trace: activity.GetTrace(),
			}
		}
		out := &wire.Status_Seat{Activity: activity, State: string(s.rankState(activity, wasAsked))}
		if s.holder != nil {
			out.Host, out.Pid = s.holder.GetPlace().GetHost(), s.holder.GetPlace().GetPid()
			if !s.live() && s.state != closed {
				out.Note = s.note()
			}
		}
		if r.overdue(s, now) {
			out.State = string(messages.RankSilent)
		}
		if r.elastic() {
			r.describeSeat(out, rank, state)
		}
		status.Seats[rank] = out
	}
	return status
}

// goesOn reports whether those who wait are only waiting to join an epoch's members.
func (r *Roster) goesOn() bool { return r.rejoinedAt.IsZero() && len(r.Active()) > 0 }

func (r *Roster) describeElastic(status *wire.Status, state messages.JobState, now time.Time) {
	if r.minSize < len(r.seats) {
		status.MinSize = uint32(r.minSize)
	}
	for _, c := range r.lobby.inOrder() {
		status.Spares = append(status.Spares, &wire.Status_Spare{Host: c.GetPlace().GetHost(), Pid: c.GetPlace().GetPid()})
	}
	if state == messages.JobForming {
		status.WaitsFor = r.former.waitsFor(now)
	}
	status.Resize = r.former.resize
}

func (r *Roster) describeSeat(out *wire.Status_Seat, rank int, state messages.JobState) {
	switch s := &r.seats[rank]; {
	case s.state == waiting && state != messages.JobForming:
		out.Activity = nil // it holds nobody up
	case s.state <= gaveUp && r.isOpen(rank):
		out.State, out.Host, out.Pid, out.Note = string(messages.RankVacant), "", 0, ""
	case s.live():
		out.Leaving = r.former.leaving[s.holder.GetStart()]
	}
}

func (s *seat) rankState(activity *wire.Activity, asked bool) messages.RankState {
	switch {
	case s.state == waiting:
		return messages.RankJoining
	case s.state == vacant || s.state == gaveUp:
		return messages.RankMissing
	case s.left:
		return messages.RankClosed
	case s.silence != "", s.connected && asked && activity == nil:
		return messages.RankSilent
	case !s.connected:
		return messages.RankLost
	case len(activity.GetWaits()) > 0:
		return messages.RankWaiting
	case activity.GetPoisoned():
		return messages.RankPoisoned
	case s.state == closed:
		return messages.RankClosed
	}
	return messages.RankRunning
}
