package tally

import (
	"time"

	"github.com/muster/muster/internal/collective"
)

// Window is how far back a Load looks.
const Window = 10 * time.Second

// Waiting is summed in buckets of 2³⁰ ns, about a second, which a shift finds.
const (
	bucketBits  = 30
	bucketWidth = 1 << bucketBits
	buckets     = 16
)

// Target is whom a call waits for: a seat, the members of a group, or nobody in particular.
type Target struct {
	Kind  TargetKind
	Seat  int32
	Group Group
}

// TargetKind says which field of a Target counts.
type TargetKind uint8

// The kinds of Target.
const (
	Nobody TargetKind = iota
	OneSeat
	WholeGroup
)

func (c *Call) target() Target {
	switch {
	case c.Op == OpOf(collective.Finish): // its rank has no work left to be kept from
		return Target{}
	case c.Op > ProxyCall:
		return Target{Kind: WholeGroup, Group: c.Group}
	case c.Peer >= 0:
		return Target{Kind: OneSeat, Seat: c.Peer}
	}
	return Target{}
}

// load is how much a rank has waited lately, and for whom.
type load struct {
	began  Time // the epoch
	newest Time // the number of the latest bucket
	waited [buckets]uint32
	// A majority vote (Boyer and Moore, 1981), weighted by time, finds the target that
	// has most of the waiting, if one has.
	leader Target
	lead   Time
}

func (l *load) add(from, to Time) {
	last := to >> bucketBits
	if last > l.newest {
		for b := max(l.newest+1, last-buckets+1); b <= last; b++ {
			l.waited[b&(buckets-1)] = 0
		}
		l.newest = last
	}
	from = max(from, l.began, (l.newest-buckets+1)<<bucketBits)
	for from < to {
		b := from >> bucketBits
		end := min(to, (b+1)<<bucketBits)
		sum := &l.waited[b&(buckets-1)]
		*sum, from = min(*sum+uint32(end-from), bucketWidth), end
	}
}

// vote caps the lead, so that waiting from before the window is soon outvoted.
func (l *load) vote(target Target, waited Time) {
	if target == l.leader {
		l.lead += waited
	} else if l.lead -= waited; l.lead < 0 {
		l.leader, l.lead = target, -l.lead
	}
	l.lead = min(l.lead, Time(Window/4))
}

// sum takes the waiting in the oldest bucket to be evenly spread.
func (l *load) sum(from, to Time) (waited Time) {
	for b := max(from>>bucketBits, l.newest-buckets+1); b <= l.newest; b++ {
		part, start, end := Time(l.waited[b&(buckets-1)]), max(b<<bucketBits, l.began), (b+1)<<bucketBits
		if start < from {
			part = part * (end - from) / (end - start)
		}
		waited += part
	}
	return min(waited, to-from)
}

// Load is how a rank has spent the last Span: the Window, or all of a younger epoch.
type Load struct {
	Span, Waited time.Duration
	// For is whom it has mostly waited for.
	For Target
}

// BeginEpoch forgets the load, since the ranks that caused it may be gone.
func (t *Tally) BeginEpoch(now Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.load = load{began: now, newest: now >> bucketBits}
}

// EpochBegan returns the time of the last BeginEpoch.
func (t *Tally) EpochBegan() Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.load.began
}

// Load includes the calls in which callers still wait, each with the Start of that
// waiting. Unrecorded is as in RecordPart, and now if there are none.
func (t *Tally) Load(now, unrecorded Time, unfinished []Call) Load {
	t.mu.Lock()
	l := t.load
	t.mu.Unlock()
	from := min(max(l.began, now-Time(Window)), now)
	l.add(unrecorded, now)
	for _, c := range unfinished {
		l.vote(c.target(), now-max(c.Start, from))
	}
	return Load{Span: time.Duration(now - from), Waited: time.Duration(l.sum(from, now)), For: l.leader}
}
