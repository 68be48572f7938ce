package roster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/messages/wire"
)

const (
	// In a large job, answering each poll afresh would take quadratic time.
	cacheAbove = 1024
	cacheFor   = 250 * time.Millisecond
	maxNotes   = 4
)

type progressCache struct {
	progress *wire.Progress
	until    time.Time
}

func (r *Roster) poll(s *seat, from Addr, leaving bool, now time.Time) {
	if leaving {
		s.rivals = slices.DeleteFunc(s.rivals, func(c *claim) bool { return c.addr == from })
	}
	if s.holder != nil && s.holder.addr == from {
		if s.state == running {
			return // news of its epoch is on the way
		}
		if leaving && s.state == waiting {
			r.setState(s, gaveUp)
			defer r.admitRivals(s, now)
		}
	}
	r.sendProgress(from, now)
}

func (r *Roster) sendProgress(to Addr, now time.Time) {
	if len(r.seats) <= cacheAbove || !now.Before(r.progress.until) {
		r.progress = progressCache{r.describeProgress(), now.Add(cacheFor)}
	}
	r.effects.Send(to, &wire.Frame{Body: &wire.Frame_Progress{Progress: r.progress.progress}}, nil)
}

func (r *Roster) describeProgress() *wire.Progress {
	var missing, impatient []int
	var notes, parts []string
	for rank := range r.seats {
		switch s := &r.seats[rank]; {
		case s.state == gaveUp:
			impatient = append(impatient, rank)
		case s.state != waiting:
			missing = append(missing, rank)
			if s.holder != nil && len(notes) < maxNotes {
				notes = append(notes, fmt.Sprintf("%d %s", rank, s.note()))
			}
		}
	}
	if missing != nil {
		parts = append(parts, "missing "+ranges.Of(missing...).String())
	}
	if notes != nil {
		parts[0] += " (" + strings.Join(notes, "; ") + ")"
	}
	if impatient != nil {
		parts = append(parts, ranges.Of(impatient...).Named()+" gave up waiting")
	}
	return &wire.Progress{Missing: ranges.Of(missing...), Present: uint32(len(r.seats) - len(missing)), Text: fault.Text(strings.Join(parts, "; "))}
}

// note says what became of a holder that is not waiting.
func (s *seat) note() string {
	m := s.holder.member()
	where := fmt.Sprintf("%s pid %d", m.Host, m.PID)
	switch {
	case s.state == gaveUp:
		return "gave up waiting"
	case s.state == closed:
		return "has closed at " + where
	case s.silence != "":
		return "at " + where + " was " + s.silence
	case s.state == vacant:
		return "checked in from " + where + ", then left"
	case s.connected:
		return "is still in the last epoch at " + where
	}
	return "was at " + where + ", and has not been replaced"
}

// Active returns the ports of the ranks that can say what they are doing.
func (r *Roster) Active() map[int]Addr {
	active := map[int]Addr{}
	r.each(func(s *seat) { active[s.holder.rank] = s.holder.addr }, running, closed)
	return active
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
	case r.ended != nil:
		state, status.Cause = messages.JobEnded, r.ended.GetCause().GetText()
	case r.epoch == 0 || r.counts[waiting] > 0:
		state = messages.JobForming
	case r.counts[closed] == len(r.seats) && len(r.Active()) == 0:
		state = messages.JobEnded
	case r.poison != nil:
		state = messages.JobPoisoned
	}
	status.State = string(state)
	for rank := range r.seats {
		s := &r.seats[rank]
		activity, wasAsked := asked[rank]
		if s.state == waiting {
			activity = &wire.Activity{Waits: []*wire.Activity_Wait{{Op: "join", AgeNs: int64(now.Sub(s.holder.at))}}}
		}
		out := &wire.Status_Seat{Activity: activity, State: string(s.rankState(activity, wasAsked))}
		if s.holder != nil {
			out.Host, out.Pid = s.holder.GetPlace().GetHost(), s.holder.GetPlace().GetPid()
			if !s.live() && s.state != closed {
				out.Note = s.note()
			}
		}
		status.Seats[rank] = out
	}
	return status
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
