package roster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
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
			defer r.admission.admitRivals(s, now)
			if r.elastic() { // what it was waiting for, and not what its leaving makes others wait for
				defer r.setState(s, gaveUp)
			} else {
				r.setState(s, gaveUp)
			}
		}
	}
	if s.holder != nil && s.holder.addr == from && s.holder.isSpare {
		r.former.tellSpare(s.holder)
	} else {
		r.sendProgress(from, now)
	}
}

func (r *Roster) pollOfSpare(c *claim, leaving bool, now time.Time) {
	if c.isSpare {
		r.former.tellSpare(c)
	} else {
		r.sendProgress(c.addr, now)
	}
	if leaving {
		r.dropSpare(c)
	}
}

func (r *Roster) sendProgress(to Addr, now time.Time) {
	if len(r.seats)+len(r.lobby.spares) <= cacheAbove || !now.Before(r.progress.until) {
		r.progress = progressCache{r.describeProgress(now), now.Add(cacheFor)}
	}
	r.effects.Send(to, &wire.Frame{Body: &wire.Frame_Progress{Progress: r.progress.progress}}, nil)
}

func (r *Roster) describeProgress(now time.Time) *wire.Progress {
	var missing, impatient []int
	var notes, parts []string
	for rank := range r.seats {
		switch s := &r.seats[rank]; {
		case s.state == gaveUp:
			impatient = append(impatient, rank)
		case s.state == vacant && r.elastic() && r.isOpen(rank):
		case s.state != waiting || r.overdue(s, now):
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
	present := len(r.seats) - len(missing)
	if r.elastic() {
		present = min(r.counts[waiting]+len(impatient)+len(r.lobby.spares), len(r.seats))
		if why := r.former.waitsFor(now); why != "" {
			parts = append(parts, "waiting for "+why)
		}
	}
	return &wire.Progress{Missing: ranges.Of(missing...), Present: uint32(present), Text: fault.Text(strings.Join(parts, "; "))}
}

// isOpen reports whether an elastic job expects nobody in particular in a seat.
func (r *Roster) isOpen(rank int) bool {
	return !r.lineage.members.Has(rank) && (r.epoch > 0 || r.lobby.used)
}

// note says what became of a holder that the job cannot count on.
func (s *seat) note() string {
	where := s.holder.where()
	switch {
	case s.state == gaveUp:
		return "gave up waiting"
	case s.state == waiting:
		return "checked in from " + where + ", but does not answer"
	case s.state == closed:
		return "has closed at " + where
	case s.evicted:
		return "was evicted from " + where
	case s.silence != "":
		return "at " + where + " was " + s.silence
	case s.state == vacant:
		return "checked in from " + where + ", then left"
	case s.connected:
		return "is still in the last epoch at " + where
	}
	return "was at " + where + ", and has not been replaced"
}
