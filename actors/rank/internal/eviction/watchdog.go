package eviction

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
)

// looksPerTimeout bounds how late a stuck rank is noticed.
const looksPerTimeout = 8

// Watchdog finds the stuck. A rank that has kept this one waiting for the timeout is
// asked whether it is in a call itself. If it is not, it is the end of the chain of
// waits, and is lost. So is one that does not answer, as when it is frozen. After twice
// the timeout it is lost anyway, as in a deadlock. One that has entered the collective in
// question is lost only if it does not answer.
type Watchdog struct {
	evictor  *Evictor
	peers    *peers.Set
	requests *requests.Table
	clock    *clock.Clock
	timeout  time.Duration

	timer    clock.Timer
	lastLook time.Time
	// No wait counts from before awake: a process that stood still has not been waiting.
	awake time.Time
	asked map[int]time.Time // by seat, until it answers
	// heldUpAt is the last look at which this rank had been waiting since the one before.
	heldUpAt time.Time
}

// NewWatchdog returns one that never looks if timeout is 0. It still answers peers.
func NewWatchdog(evictor *Evictor, table *requests.Table, timeout time.Duration) *Watchdog {
	c := evictor.groups.Clock
	w := &Watchdog{evictor: evictor, peers: evictor.groups.Peers, requests: table, clock: c, timeout: timeout, lastLook: c.Now()}
	if timeout > 0 {
		w.timer.Fire, w.asked = w.look, map[int]time.Time{}
		c.After(&w.timer, w.period())
	}
	return w
}

func (w *Watchdog) period() time.Duration { return max(w.timeout/looksPerTimeout, time.Millisecond) }

func (w *Watchdog) waited(q *requests.Request) time.Duration {
	return min(w.clock.Since(q.AttendedSince), w.clock.Since(w.awake))
}

func (w *Watchdog) look() {
	if w.clock.Since(w.lastLook) > w.period()+w.timeout/2 {
		w.awake = w.clock.Now()
	}
	w.lastLook = w.clock.Now()
	if slices.ContainsFunc(w.requests.Attended(), func(q *requests.Request) bool { return w.waited(q) >= w.period() }) {
		w.heldUpAt = w.lastLook
	}
	for _, q := range w.overdue() {
		h := q.HeldUpBy()
		for i, seat := range slices.Concat(h.Late, h.Entered) {
			switch askedAt, asked := w.asked[seat]; {
			case w.peers.IsMe(seat):
			case asked && min(w.clock.Since(askedAt), w.waited(q)-w.timeout) >= w.timeout/2:
				// Any later, the ranks that wait behind this one would evict each other.
				w.evict(q, seat, ", does not answer")
			case h.Certain && i < len(h.Late) && w.waited(q) >= 2*w.timeout:
				w.evict(q, seat, "")
			case !asked:
				w.asked[seat] = w.clock.Now()
				w.peers.Tell(w.peers.Get(seat), 0, &wire.Frame{Body: &wire.Frame_AreYouBusy{AreYouBusy: &wire.AreYouBusy{}}})
			}
		}
	}
	if w.evictor.made == nil {
		w.clock.After(&w.timer, w.period())
	}
}

func (w *Watchdog) overdue() []*requests.Request {
	return slices.DeleteFunc(w.requests.Attended(), func(q *requests.Request) bool {
		return q.Patient || q.Kind == requests.Call || w.waited(q) < w.timeout
	})
}

func (w *Watchdog) evict(q *requests.Request, seat int, state string) {
	what := q.Op
	if q.Seq != 0 {
		what = fmt.Sprintf("%s #%d", q.Op, q.Seq)
	}
	w.evictor.lose(q.View.Group, seat, fmt.Sprintf("it is stuck%s, and has kept %s waiting in %s for %v (StuckTimeout is %v)",
		state, w.peers.Who(w.peers.Seat), what, w.waited(q).Round(10*time.Millisecond), w.timeout))
}

// Answer returns the frame that says whether this rank is in a call.
func Answer(inCall bool) *wire.Frame {
	return &wire.Frame{Body: &wire.Frame_Busy{Busy: &wire.Busy{InCall: inCall}}}
}

// OnQuestion answers a peer that waits for this rank. A no takes the lowest lane, so that
// it overtakes no data which would end that wait.
//
// A rank that was held up itself is late through no fault of its own, so it says yes
// for half the timeout more. Any longer, and the ranks behind it would evict each other.
func (w *Watchdog) OnQuestion(from *peers.Peer, inCall bool) {
	inCall = inCall || w.clock.Since(w.heldUpAt) < w.timeout/2
	if answer := Answer(inCall); inCall {
		w.peers.Tell(from, 0, answer)
	} else {
		w.peers.Send(from, mesh.Low, 0, answer)
	}
}

// OnAnswer takes in whether a peer is in a call.
func (w *Watchdog) OnAnswer(from *peers.Peer, answer *wire.Busy) {
	_, asked := w.asked[from.Seat]
	if delete(w.asked, from.Seat); !asked || answer.GetInCall() {
		return
	}
	for _, q := range w.overdue() {
		if slices.Contains(q.HeldUpBy().Late, from.Seat) {
			w.evict(q, from.Seat, " in its own code")
		}
	}
}
