// Package forming decides when an epoch forms, and who is in it. It is a pure
// function of the claims, the clock and the settings, and says in words why it waits.
package forming

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/ranges"
)

// Standing is what has become of a member of the last epoch.
type Standing uint8

// The standings.
const (
	// NoMember is for a seat that was vacant in the last epoch.
	NoMember Standing = iota
	// Rejoined waits for the next epoch.
	Rejoined
	// Running is in touch with the root, and has not rejoined.
	Running
	// Absent has a closed socket, has fallen silent, or has never reached this root.
	// It may live on elsewhere.
	Absent
	// Dead is known never to be in an epoch again: it was evicted, or its supervisor
	// has seen it end.
	Dead
)

// Seat is one of a job's seats.
type Seat struct {
	Member Standing
	// Loyal is set for a Rejoined member that has claimed no seat at any other root
	// since it was last in an epoch of this one.
	Loyal bool
	// Leaving is set for a member whose departure is planned.
	Leaving bool
	// Claimed is set if a member or a newcomer waits for this very seat, as it has
	// Since. ByNumber is set unless that rank gave AnyRank.
	Claimed, ByNumber bool
	Since             time.Time
	// Host is that of the claimant, or else of the last holder.
	Host string
	// RetryAt ends the back-off of a seat that keeps failing. Until then, no epoch is
	// interrupted in order to fill it.
	RetryAt time.Time
}

// Any is the Seat of a Spare that takes whichever is vacant.
const Any = -1

// Spare is a rank that waits, and has no seat.
type Spare struct {
	Seat  int
	Host  string
	Since time.Time
}

// Job is all that a decision depends on.
type Job struct {
	Seats  []Seat
	Spares []Spare // in order of arrival
	// An epoch has from MinSize to Target members.
	MinSize, Target int
	VacancyTimeout  time.Duration
	// Resizing is set if the last epoch ended in order to change its size.
	Resizing bool
	// QuietUntil is how long a root that knows no member of an earlier root's last epoch
	// listens for them.
	QuietUntil time.Time
	// RedialUntil is how long a root waits for members that may just not have dialed yet,
	// because it has stood still or is new.
	RedialUntil time.Time
}

// Decision says whether to form an epoch.
type Decision struct {
	Form bool
	Seating
	// Why completes "waiting for …". RetryAt is when time alone may change that, if ever.
	Why     string
	RetryAt time.Time
}

// Decide says whether an epoch forms now.
func Decide(job *Job, now time.Time) Decision {
	if running := job.seatsWhere(func(s *Seat) bool { return s.Member == Running }); running != nil {
		return Decision{Why: running.Named() + " to rejoin"}
	}
	d := Decision{Seating: job.nextSeating(func(s *Seat) bool { return s.Member == Rejoined }, time.Time{})}
	byNumber := job.allClaimedByNumber()
	absent := job.seatsWhere(func(s *Seat) bool { return s.Member == Absent })
	switch why, until := job.mayBeElsewhere(absent, now); {
	case len(d.Members) < job.MinSize:
		d.Why = fmt.Sprintf("%d more, since an epoch needs %d ranks", job.MinSize-len(d.Members), job.MinSize)
	case why != "" && !byNumber:
		d.Why, d.RetryAt = why, until
	case absent != nil && now.Before(job.RedialUntil):
		d.Why, d.RetryAt = absent.Named()+" to dial again, since the root is new or was paused", job.RedialUntil
	case len(d.Members) >= job.Target, job.Resizing && !job.hasLost():
		d.Form = true
	default: // short
		due := job.quorumSince(d.Members).Add(job.VacancyTimeout)
		if d.Form = !now.Before(due); !d.Form {
			d.Why, d.RetryAt = fmt.Sprintf("%d more for another %v, and then going on with %d ranks",
				job.Target-len(d.Members), due.Sub(now).Round(10*time.Millisecond), len(d.Members)), due
		}
	}
	return d
}

// allClaimedByNumber counts the spares that wait for one seat.
func (job *Job) allClaimedByNumber() bool {
	wanted := map[int]bool{}
	for _, spare := range job.Spares {
		wanted[spare.Seat] = true
	}
	for i := range job.Seats {
		if s := &job.Seats[i]; s.Claimed && !s.ByNumber || !s.Claimed && !wanted[i] {
			return false
		}
	}
	return true
}

// mayBeElsewhere says what to wait for while some other root might carry the job on.
// One loyal member rules that out, because another root would need every member.
func (job *Job) mayBeElsewhere(absent ranges.Set, now time.Time) (why string, until time.Time) {
	switch {
	case slices.ContainsFunc(job.Seats, func(s Seat) bool { return s.Loyal }):
	case absent != nil:
		return absent.Named() + " of the last epoch to check in or be reported dead, since the job may be going on elsewhere", time.Time{}
	case now.Before(job.QuietUntil):
		return "any ranks of an earlier root to check in", job.QuietUntil
	}
	return "", time.Time{}
}

// hasLost reports whether a member is missing that had not planned to leave.
func (job *Job) hasLost() bool {
	return slices.ContainsFunc(job.Seats, func(s Seat) bool { return s.Member >= Absent && !s.Leaving })
}

// quorumSince returns when MinSize of the members had begun to wait. A newcomer's
// wait counts from when the last epoch's first member rejoined, at the earliest.
func (job *Job) quorumSince(members []Member) time.Time {
	var began time.Time
	for i := range job.Seats {
		if s := &job.Seats[i]; s.Member == Rejoined && (began.IsZero() || s.Since.Before(began)) {
			began = s.Since
		}
	}
	since := make([]time.Time, len(members))
	for i, m := range members {
		if since[i] = job.Seats[m.Seat].Since; m.Spare != NoSpare {
			since[i] = job.Spares[m.Spare].Since
		}
	}
	slices.SortFunc(since, time.Time.Compare)
	if quorum := since[job.MinSize-1]; quorum.After(began) {
		return quorum
	}
	return began
}

// Resize says how the next epoch would differ from a healthy one, if AllowResize
// ended that now. RetryAt is when time alone may change the answer, if ever.
func Resize(job *Job, now time.Time) (next Seating, retryAt time.Time) {
	for i := range job.Seats {
		if at := job.Seats[i].RetryAt; job.Seats[i].Member == NoMember && at.After(now) && (retryAt.IsZero() || at.Before(retryAt)) {
			retryAt = at
		}
	}
	return job.nextSeating(func(s *Seat) bool { return s.Member != NoMember }, now), retryAt
}

func (job *Job) seatsWhere(match func(*Seat) bool) ranges.Set {
	var seats []int
	for i := range job.Seats {
		if match(&job.Seats[i]) {
			seats = append(seats, i)
		}
	}
	return ranges.Of(seats...)
}
