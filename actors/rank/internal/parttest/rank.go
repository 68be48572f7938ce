package parttest

import (
	"cmp"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/actors/rank/internal/transfer"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// The settings of every Rank.
const (
	FailureTimeout = 10 * time.Second
	MaxMessage     = 4 << 20
	MaxUnexpected  = 1 << 20
)

// Job describes an epoch. See [Seat] for its seats.
type Job struct {
	// Hosts has a letter for each member.
	Hosts string
	// Me is the seat under test: 10 by default. Old is one of the first release, if any.
	Me, Old int
	// Budget replaces MaxUnexpected.
	Budget int
}

// Rank has the parts that the others are built on, wired as in the actor.
type Rank struct {
	*Transcript
	transfer.Parts
	Groups *groups.Set
	World  *groups.Group
	Root   Root
	// Paused is how long the process has just stood still.
	Paused time.Duration
	// Replies has each answer, by its request's ID.
	Replies map[messages.RequestID]messages.Reply

	// These wire in the part under test.
	FollowUp func() bool
	OnNews   func(groups.News)
	Drop     func(*groups.Group)

	links     map[int]*Link
	gone      map[*actor.PID]bool
	callers   []*actor.PID // by request ID, from 1
	lastSplit uint64
}

// New returns a rank whose epoch has just formed.
func New(t testing.TB, job Job) *Rank {
	r := &Rank{
		Transcript: NewTranscript(t), links: map[int]*Link{}, gone: map[*actor.PID]bool{}, Replies: map[messages.RequestID]messages.Reply{},
		FollowUp: func() bool { return false }, OnNews: func(groups.News) {}, Drop: func(*groups.Group) {},
	}
	r.Settle, r.Root.link = r.settle, r.NewLink(0)
	set := peers.New(peers.Config{
		Table: sparseTable(t, job.Hosts, job.Old), EpochID: EpochID, Seat: cmp.Or(job.Me, Seat(0)), Port: &mesh.Port{}, Root: &r.Root,
		Dial: func(to mesh.Address) peers.Link { return r.Link(int(to.Endpoint)) },
	})
	r.Parts = transfer.Parts{
		Peers: set, Requests: requests.New(&r.Clock, mail{r}), MaxMessage: MaxMessage,
		Sender: transfer.NewSender(set), Receiver: transfer.NewReceiver(set, MaxMessage, cmp.Or(job.Budget, MaxUnexpected)),
	}
	r.Groups = groups.New(groups.Config{Peers: set, Clock: &r.Clock, FailureTimeout: FailureTimeout, Paused: func() time.Duration { return r.Paused }})
	r.World = r.Groups.World()
	return r
}

// Link returns the link to a seat.
func (r *Rank) Link(seat int) *Link {
	if r.links[seat] == nil {
		r.links[seat] = r.NewLink(seat)
	}
	return r.links[seat]
}

// From returns the peer in a seat, as the sender of a frame that has just come.
func (r *Rank) From(seat int) *peers.Peer {
	p := r.Peers.Get(seat)
	p.Hear(r.Link(seat), &wire.Frame{})
	return p
}

// Meet has each seat watch this rank in a group, which makes it a contact.
func (r *Rank) Meet(g *groups.Group, seats ...int) {
	for _, seat := range seats {
		r.Groups.Admit(r.From(seat), g.Key)
	}
}

// Split opens a split of the world's ranks, with no collective.
func (r *Rank) Split(ranks ...int) *groups.Group {
	r.lastSplit++
	split := r.World.Whole.BeginSplit(r.lastSplit, 0)
	defer split.End()
	g := split.Open(ranks).Group
	r.GroupName(g.Key)
	return g
}

// Envelope has one arrive from a seat. It returns nil if the data is dropped.
func (r *Rank) Envelope(seat int, g *groups.Group, envelope *wire.Envelope, payload string) *transfer.Incoming {
	from := r.From(seat)
	return r.Receiver.OnEnvelope(from, r.Groups.Admit(from, g.Key), r.Link(seat), envelope, []byte(payload))
}

// Body has a stream arrive from a seat.
func (r *Rank) Body(seat int, stream uint64, body []byte) {
	r.Receiver.OnBody(r.Link(seat), stream, r.Link(seat).Land(stream, body))
}

// Request opens one on a view. IDs count from 1, and each has a caller of its own.
func (r *Rank) Request(kind requests.Kind, op string, v *groups.View) *requests.Request {
	id := messages.RequestID(len(r.callers) + 1)
	r.callers = append(r.callers, actor.NewPID("", fmt.Sprint("caller-", id)))
	q := r.Requests.Open(r.Caller(id), requests.Header{Kind: kind, Op: op, ID: id})
	q.View = v
	return q
}

// Caller returns who has made a request.
func (r *Rank) Caller(id messages.RequestID) *actor.PID { return r.callers[id-1] }

// Cancel cancels a request, if it still waits.
func (r *Rank) Cancel(id messages.RequestID) {
	if q := r.Requests.Find(r.Caller(id), id); q != nil {
		r.Requests.Cancel(q, context.Canceled, r.Groups.World())
	}
}

// Abandon stops a request's caller.
func (r *Rank) Abandon(id messages.RequestID) { r.gone[r.Caller(id)] = true }

func (r *Rank) settle() {
	for more := true; more; {
		if more = r.Receiver.FollowUp() || r.Sender.FollowUp() || r.FollowUp(); !more {
			var news groups.News
			if news, more = r.Groups.Next(); more {
				r.OnNews(news)
				r.act(news)
			}
		}
	}
	r.Receiver.Replenish()
	r.Requests.Flush()
}

func (r *Rank) act(news groups.News) {
	g := news.Group
	switch news.What {
	case groups.MembersClosed:
		r.Receiver.OnMembersClosed(g)
		r.Sender.OnMembersClosed(g)
		fallthrough
	case groups.Rewatch:
		r.Requests.Review(g)
	case groups.Closing:
		r.Requests.FailGroup(g, groups.ErrClosed(), requests.Send)
	case groups.Flushed:
		r.Sender.OnFlushed(g, news.Peer)
	case groups.PeersLeft:
		r.Receiver.OnLeft(news.Seats)
	case groups.Poisoned, groups.Closed, groups.AllClosed:
		r.Requests.FailGroup(g, cmp.Or(g.Err(), groups.ErrClosed()))
		r.Drop(g)
		r.Sender.Drop(g)
		r.Receiver.Drop(g)
	}
}

// mail writes each answer into the transcript.
type mail struct{ *Rank }

func (m mail) Gone(caller *actor.PID) bool { return m.gone[caller] }

func (m mail) Reply(_ *actor.PID, reply messages.Reply) {
	m.Replies[reply.ID] = reply
	err, _ := reply.Err.(*messages.Error) //nolint:errorlint // an answer's error is never wrapped
	text := Outcome(err)
	switch received := reply.Message; {
	case received.Data != nil:
		text = fmt.Sprintf("%s from %d with tag %d", Data(received.Data), received.From, received.Tag)
	case reply.Data != nil:
		text = Data(reply.Data)
	case reply.Group != nil:
		text = fmt.Sprintf("rank %d of %d", reply.Group.Rank, len(reply.Group.Members))
	}
	m.Logf("answer %d: %s", reply.ID, text)
}
