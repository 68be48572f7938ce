// Package root provides the root actor, where the ranks of a job check in.
//
// The actor sends its parent messages.Listening once, and then messages.Formed,
// messages.Aborted, messages.Closed, messages.Finished and messages.Unresponsive as
// they happen. It accepts messages.Identify and messages.EndJob. Poison stops it in
// good order. After a restart it has the same ID, and picks its group up again.
package root

import (
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/roster"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Props returns the props of a root actor.
func Props(cfg Config) *actor.Props {
	legacies := &sync.Map{}
	return mailbox.Props(func() actor.Actor { return &root{cfg: cfg, legacies: legacies, log: logging.New(cfg.Logger)} }, bounce)
}

// bounce answers a request that the actor will never see.
func bounce(system *actor.ActorSystem, sender *actor.PID, message any) {
	if _, ok := message.(messages.Identify); ok {
		system.Root.Send(sender, messages.Listening{Err: fault.In("root", 0, fault.New(messages.ErrClosed, nil, "the root actor has stopped or is restarting"))})
	}
}

// legacy is what an instance of the actor leaves to the one after a restart.
type legacy struct {
	id         messages.ID
	epoch      uint64
	host       *rootctl.HostedBy
	supervised bool
	watched    bool
	// released is closed once the port is free again.
	released chan struct{}
}

type root struct {
	cfg      Config
	legacies *sync.Map // by PID, since props may be spawned many times
	self     mailbox.Address
	outbox   *mailbox.Outbox
	log      *logging.Log

	listening  *messages.Listening // nil until it is known
	asking     []*actor.PID        // for the ID, meanwhile
	endpoint   *mesh.Endpoint
	port       *mesh.Port
	released   chan struct{}
	stopping   bool
	supervised bool
	watched    bool
	host       *rootctl.HostedBy // nil unless it runs inside a rank

	roster    *roster.Roster
	links     map[uint64]*mesh.Link
	unflushed []*mesh.Link
	inquiries map[uint64]*inquiry
	lastAsked uint64
	alarm     *time.Timer
	wakeAt    time.Time // zero while the alarm is not set
}

type (
	portFree  struct{}
	alarmRang struct{}
	released  struct{}
)

func (r *root) Receive(ctx actor.Context) {
	defer r.flush()
	if r.endpoint != nil && r.endpoint.Paused() > 0 {
		r.roster.WasPaused(time.Now())
	}
	switch m := ctx.Message().(type) {
	case *actor.Started:
		r.start(ctx)
	case portFree:
		r.listen()
	case messages.Identify:
		r.asking = append(r.asking, ctx.Sender())
		r.identify()
	case messages.EndJob:
		if !r.roster.Finished() { // then it only bars a further Run
			r.log.Post(r.log.Warn().Str("cause", fault.Text(fault.Reason(m.Cause))), "ending the job")
		}
		r.roster.End(m.Cause)
	case rootctl.Supervised:
		r.supervised = true
	case rootctl.Watched:
		r.watched = true
	case rootctl.HostedBy:
		r.host = &m
		r.roster.HostedBy(m.Rank)
	case rootctl.StartOver:
		r.roster.StartOver()
	case rootctl.Retire:
		r.roster.Retire(m.Rank, m.Start, time.Now())
	case rootctl.Plan:
		r.roster.OnPlan(m, time.Now())
	case rootctl.Shape:
		r.roster.OnShape(m, time.Now())
	case rootctl.Dead:
		r.roster.OnDead(m, time.Now())
	case rootctl.Flush:
		r.outbox.TellParent(rootctl.Flushed{})
	case alarmRang:
		r.wakeAt = time.Time{}
		r.roster.Tick(time.Now())
	case rootctl.WhoWaits:
		r.outbox.TellParent(rootctl.Waiting{Epoch: r.roster.Epoch(), Ranks: r.roster.Waiting()})
	case *mesh.Frame:
		r.onFrame(m)
		m.Release()
	case *mesh.Down:
		r.onDown(m)
	case *mesh.Exhausted:
		r.roster.Exhausted(m.Err, time.Now())
	case inquiryDue:
		r.onInquiryDue(uint64(m))
	case mailbox.Poisoned:
		r.roster.Farewell(time.Now())
		r.release(func() { r.self.Post(released{}) })
	case released:
		ctx.Stop(ctx.Self())
	case *actor.Restarting:
		r.release(func() {})
		if r.endpoint != nil {
			r.legacies.Store(ctx.Self().Id, legacy{r.endpoint.ID(), r.roster.Epoch(), r.host, r.supervised, r.watched, r.released})
		}
	case *actor.Stopping:
		if r.release(func() {}); r.endpoint != nil {
			r.tellSupervisor(rootctl.Stopping{PortFree: r.released})
		}
	case *actor.Stopped:
		r.legacies.Delete(ctx.Self().Id)
		r.log.Flush()
	default:
		r.outbox.Refuse("root", ctx.Sender(), m)
	}
}

func (r *root) start(ctx actor.Context) {
	r.self, r.outbox = mailbox.Of(ctx.ActorSystem(), ctx.Self()), mailbox.NewOutbox(ctx)
	r.links, r.inquiries = map[uint64]*mesh.Link{}, map[uint64]*inquiry{}
	value, restarted := r.legacies.Load(ctx.Self().Id)
	if !restarted {
		r.roster = roster.New(effects{r}, r.cfg.LastEpoch)
		r.listen()
		return
	}
	before := value.(legacy)
	r.supervised, r.watched = before.supervised, before.watched
	r.cfg.ID, r.roster = before.id, roster.New(effects{r}, before.epoch)
	if r.host = before.host; r.host != nil {
		r.roster.HostedBy(r.host.Rank)
	}
	go func() {
		<-before.released
		r.self.Post(portFree{})
	}()
}

func (r *root) listen() {
	if r.stopping || r.listening != nil {
		return
	}
	cfg := mesh.Config{ID: r.cfg.ID, Settings: r.cfg.Net, Logger: r.cfg.Logger}
	if r.cfg.Encrypt {
		cfg.ID = cfg.ID.WithEncryption()
	}
	var err error
	if r.endpoint, r.port, err = mesh.NewRootEndpoint(cfg, r.cfg.Listen, func(e mesh.Event) { r.self.Post(e) }); err != nil {
		r.listening = &messages.Listening{Err: fault.In("root", 0, fault.New(err, nil, "cannot listen: %v", err))}
	} else {
		r.listening = &messages.Listening{ID: r.endpoint.ID()}
		if r.cfg.ID.Addr() != "" { // no rank can know an ID that has only just been made
			r.roster.MayFollowAnother(time.Now())
		}
	}
	r.outbox.TellParent(*r.listening)
	r.identify()
}

func (r *root) identify() {
	if r.listening == nil {
		return
	}
	for _, pid := range r.asking {
		r.outbox.Send(pid, *r.listening)
	}
	r.asking = nil
}

// release closes the endpoint in the background, since that takes time.
func (r *root) release(then func()) {
	if r.stopping {
		return
	}
	r.stopping, r.released = true, make(chan struct{})
	for _, q := range r.inquiries {
		q.timer.Stop()
	}
	if r.alarm != nil {
		r.alarm.Stop()
	}
	if r.endpoint == nil {
		then()
		return
	}
	r.flush()
	go func() {
		_ = r.endpoint.Close()
		close(r.released)
		then()
	}()
}

func (r *root) onFrame(f *mesh.Frame) {
	if f.Port != r.port {
		return // it came for the instance before a restart
	}
	if old := r.links[f.Link.Peer()]; old != f.Link {
		if f.Link.Down() != nil && old != nil {
			return // a straggler from a connection that has been replaced
		}
		r.links[f.Link.Peer()] = f.Link
		if old != nil {
			r.roster.Down(roster.Addr{Endpoint: old.Peer()}, "", time.Now())
		}
	}
	from := roster.Addr{Endpoint: f.Link.Peer(), Port: f.Header.GetFrom()}
	switch body := f.Header.GetBody().(type) {
	case *wire.Frame_Inquiry:
		r.inquire(from, body.Inquiry)
	case *wire.Frame_Findings:
		r.onFindings(from, int(f.Header.GetRank()), body.Findings, f.Payload)
	case *wire.Frame_Table:
		r.roster.OnTable(f.Header.GetEpochId(), f.Payload, time.Now())
	default:
		r.roster.Handle(from, &f.Header, time.Now())
	}
}

func (r *root) onDown(down *mesh.Down) {
	peer := down.Link.Peer()
	if r.links[peer] != down.Link {
		return
	}
	if down.Remote == 0 {
		delete(r.links, peer)
	}
	var silence string
	if down.Reason == mesh.Silent {
		silence = down.Err.Error()
	}
	r.roster.Down(roster.Addr{Endpoint: peer, Port: down.Remote}, silence, time.Now())
}

func (r *root) send(to roster.Addr, frame *wire.Frame, payload []byte) {
	if link := r.links[to.Endpoint]; link != nil {
		frame.To, frame.From = to.Port, mesh.RootPort
		link.Queue(mesh.High, frame, payload)
		if last := len(r.unflushed) - 1; last < 0 || r.unflushed[last] != link {
			r.unflushed = append(r.unflushed, link)
		}
	}
}

// flush lets the frames for ranks that share an endpoint go in one write.
func (r *root) flush() {
	for _, link := range r.unflushed {
		link.Flush()
	}
	r.unflushed = nil
}
