package rank

import (
	"cmp"
	"math/rand/v2"
	"os"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// A rank dials a missing root again after a tenth of the time that it has been
// missing, so that one which is back soon is found soon.
const (
	firstRetry = 5 * time.Millisecond
	lastRetry  = time.Second
)

// rootLink is a rank's one connection to the root, which it keeps dialing.
type rootLink struct {
	link         *mesh.Link
	up           bool
	lastErr      error
	missingSince time.Time
	retryAt      time.Time
}

func (r *rank) dialRoot() {
	link, up := r.endpoint.RootLink()
	r.root.link, r.root.up, r.root.retryAt = link, false, time.Time{}
	if up {
		r.onRootUp(link)
	}
}

func (r *rank) onRootUp(link *mesh.Link) {
	if r.over != nil || link != r.root.link || r.root.up {
		return
	}
	r.root = rootLink{link: link, up: true}
	r.checkIn()
}

func (r *rank) onRootDown(down *mesh.Down) {
	if r.over != nil || down.Link != r.root.link || down.Remote != 0 {
		return
	}
	now := time.Now()
	if r.root.up {
		r.log.Post(r.log.Debug().Err(down.Err), "lost the root")
	}
	missingSince := cmp.Or(r.root.missingSince, now)
	delay := min(max(now.Sub(missingSince)/10, firstRetry), lastRetry)
	if r.epoch != nil {
		delay = max(delay, lastRetry/10) // most often its job is just ending
	}
	r.root = rootLink{lastErr: down.Err, missingSince: missingSince, retryAt: now.Add(delay/2 + rand.N(delay))}
	r.wakeBy(r.root.retryAt)
	switch {
	case r.epoch != nil:
		r.epoch.rootLost()
	case down.Reason == mesh.Rejected:
		r.failJoin(fault.New(messages.ErrRejected, nil, "rejected by the root at %s: %v", r.cfg.ID.Addr(), down.Err))
	case down.Reason == mesh.Local:
		r.failJoin(fault.New(messages.ErrNoRoot, []int{r.cfg.Rank}, "rank %d cannot reach the root: %v", r.cfg.Rank, down.Err))
	case r.joining.cause != nil:
		r.failJoin(r.joinError())
	}
}

// checkIn tells the root all that it needs to know, since it may be a new one.
func (r *rank) checkIn() {
	address, err := r.endpoint.Listen()
	if err != nil && r.joining != nil {
		r.failJoin(fault.New(err, []int{r.cfg.Rank}, "cannot listen: %v", err))
		return
	}
	in := &wire.CheckIn{
		Size: uint32(r.cfg.Size), Incarnation: r.incarnation, Since: r.since, Epoch: r.lastEpoch,
		Place: &wire.Place{
			Endpoint: address.Endpoint, Addr: fault.Text(address.HostPort), BesideRoot: address.BesideRoot,
			Host: r.cfg.Host, Pid: int64(os.Getpid()),
		},
	}
	frame := &wire.Frame{Body: &wire.Frame_CheckIn{CheckIn: in}}
	e := r.epoch
	if e == nil {
		if r.previous != nil {
			r.previous.reportPoison()
		}
		r.toRoot(frame, nil)
		return
	}
	e.toRoot(frame)
	e.reportPoison()
	if e.groups[worldKey] == nil {
		e.toRoot(&wire.Frame{Body: &wire.Frame_Bye{Bye: &wire.Bye{}}})
	}
}

// toRoot drops the frame if there is no root.
func (r *rank) toRoot(frame *wire.Frame, payload []byte) {
	if !r.root.up {
		return
	}
	frame.To, frame.From, frame.Rank = mesh.RootPort, r.port.Number(), uint32(r.cfg.Rank)
	switch frame.GetBody().(type) {
	case *wire.Frame_CheckIn, *wire.Frame_Findings: // all ranks of an endpoint send these at once
		r.root.link.Send(mesh.High, frame, payload)
	default:
		r.root.link.SendNow(mesh.High, frame, payload)
	}
}

func (e *epoch) toRoot(frame *wire.Frame) {
	frame.EpochId = e.forming
	e.rank.toRoot(frame, nil)
}

func (r *rank) onRootFrame(f *mesh.Frame) {
	e := r.epoch
	inEpoch := e != nil && f.Header.GetEpochId() == e.forming
	switch body := f.Header.GetBody().(type) {
	case *wire.Frame_Refusal:
		r.onRefusal(body.Refusal)
	case *wire.Frame_Inquiry:
		r.onInquiry(body.Inquiry)
		f.Release()
	case *wire.Frame_Ping:
		if inEpoch && body.Ping.GetSuspected() {
			e.ownUpToPause()
		}
		r.toRoot(&wire.Frame{Body: &wire.Frame_Pong{Pong: &wire.Pong{Round: body.Ping.GetRound()}}}, nil)
	case *wire.Frame_Progress:
		if r.joining != nil {
			r.onProgress(body.Progress)
		}
	default:
		switch {
		case r.joining != nil:
			r.onEarlyFrame(f)
		case !inEpoch:
		case f.Header.GetPoison() != nil:
			e.onPoison(worldKey, f.Header.GetPoison())
		case f.Header.GetProbeResult() != nil:
			e.onProbeResult(f.Header.GetProbeResult(), true)
		}
	}
}

func (r *rank) onRefusal(refusal *wire.Refusal) {
	err := fault.OfRefusal(refusal, r.cfg.Size)
	if r.joining != nil {
		r.noNextEpoch(err)
		return
	}
	e := r.epoch
	switch refusal.GetKind() {
	case wire.Refusal_REJECTED: // by a root that some other job has taken over
		r.log.Post(r.log.Warn().Err(err), "the root does not take this rank back")
		return
	case wire.Refusal_ABORTED:
		r.lastWord = err
		e.poisonAll(refusal.GetCause(), err)
	case wire.Refusal_EVICTED:
		r.lastWord = err
		e.poisonAll(fault.Lost(r.me(), "another process has taken its place"), fault.Also(err, messages.ErrLost))
	}
	r.noNextEpoch(err)
}
