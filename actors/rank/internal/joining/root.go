package joining

import (
	"cmp"
	"time"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/random"
	"github.com/muster/muster/internal/wire"
)

// A rank dials a missing root again after a tenth of the time that it has been
// missing, so that one which is back soon is found soon.
const (
	firstRetry = 5 * time.Millisecond
	lastRetry  = time.Second
)

// answerTime is ample for a host to refuse a dial.
const answerTime = 250 * time.Millisecond

// RootLink is what the rank needs of its *mesh.Link to the root.
type RootLink interface {
	Send(lane mesh.Lane, frame *wire.Frame, payload []byte)
	SendNow(lane mesh.Lane, frame *wire.Frame, payload []byte)
	Level() wire.Level
	Remote() uint64
	Lively() bool
}

// Root is a rank's one link to the root. It is dialed again for as long as the rank
// lives, since a formed group outlives its root and a new one may come at any time.
type Root struct {
	network Network
	clock   *clock.Clock
	// Frames are from that seat and port.
	seat int
	port uint32

	link         RootLink
	up           bool
	cameUp       bool // and that is not yet in the News
	lastErr      error
	missingSince time.Time
	dialedAt     time.Time
	retry        clock.Timer
}

// Up reports whether the link is connected.
func (r *Root) Up() bool { return r.up }

// Lively reports whether it has also heard the root of late.
func (r *Root) Lively() bool { return r.up && r.link.Lively() }

// Dialing reports whether an attempt to connect has had no answer yet.
func (r *Root) Dialing() bool { return !r.up && !r.retry.IsSet() }

// Unanswered reports whether that has lasted too long for a root that is merely gone.
func (r *Root) Unanswered() bool { return r.Dialing() && r.clock.Since(r.dialedAt) >= answerTime }

// Send drops the frame unless the link is up.
func (r *Root) Send(frame *wire.Frame, payload []byte) { r.sendAs(r.seat, frame, payload) }

func (r *Root) sendAs(seat int, frame *wire.Frame, payload []byte) {
	if !r.up {
		return
	}
	frame.To, frame.From, frame.Rank = mesh.RootPort, r.port, uint32(seat) // AnyRank becomes wire.NoSeat
	switch frame.GetBody().(type) {
	case *wire.Frame_CheckIn, *wire.Frame_Findings: // all ranks of an endpoint send these at once
		r.link.Send(mesh.High, frame, payload)
	default:
		r.link.SendNow(mesh.High, frame, payload)
	}
}

func (r *Root) dial() {
	r.clock.Stop(&r.retry)
	r.dialedAt = r.clock.Now()
	link, up := r.network.RootLink()
	if r.link, r.up = link, false; up {
		r.OnUp(link)
	}
}

// OnUp takes in that a link to the root has connected.
func (r *Root) OnUp(link RootLink) {
	if link == r.link && !r.up {
		r.up, r.cameUp, r.lastErr, r.missingSince = true, true, nil, time.Time{}
	}
}

// onDown has the root dialed again, but not within about least.
func (r *Root) onDown(err error, least time.Duration) {
	r.link, r.up, r.cameUp, r.lastErr = nil, false, false, err
	r.missingSince = cmp.Or(r.missingSince, r.clock.Now())
	delay := min(max(r.clock.Since(r.missingSince)/10, least), lastRetry)
	r.clock.After(&r.retry, delay/2+random.Below(delay))
}
