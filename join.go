package muster

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/rank"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/quiet"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/starts"
	"github.com/muster/muster/messages"
)

// member is one rank actor, as all of its groups see it.
type member struct {
	*conn
	root  *Root // hosted here, or nil
	start starts.Start
	// attached is set if the actor is the user's, whose middleware is to see every call.
	attached bool
}

// Join checks in at the root and returns the world group once every rank has, or
// once [Config.MinSize] of them have waited for the rest. Ranks and root may start
// in any order. The context bounds the joining only; without a deadline, Join gives
// up after 10 minutes, unless it waits as a spare. Its error then names the missing
// ranks, or is [ErrNoRoot].
func Join(ctx context.Context, cfg Config) (*Group, error) {
	if cfg.Proxy != nil && cfg.System == nil { // a PID means nothing in another system
		return nil, fault.In("join", 0, fault.Invalid("Proxy needs System, the actor system in which it runs"))
	}
	m := &member{}
	if cfg.HostRoot {
		root, err := hostRoot(cfg)
		if err != nil {
			return nil, err
		}
		root.conn.tell(rootctl.HostedBy{Rank: cfg.Rank})
		m.root, cfg.ID = root, root.ID()
	}
	m.start = starts.Of(cfg.ID, cfg.Rank, cfg.Size, cmp.Or(cfg.StartID, starts.OfContext(ctx, cfg.ID)))
	cfg.StartID = m.start.ID
	system := quiet.System(cfg.System)
	m.conn = connect(system, system.Root.SpawnPrefix(mailbox.Direct(rank.Props(cfg.forActor(backstop(ctx)))), "muster-rank"))
	m.tell(&m.poller) // not in Attach, whose requests reach the actor on another goroutine
	id := m.nextID()
	return m.await(ctx, id, messages.Join{ID: id})
}

// Attach returns the world group of a rank actor that the caller has spawned
// from rank.Props in this process, waiting for it to form. The group stands for
// the actor: closing it, or failing to join, stops the actor.
func Attach(ctx context.Context, system *actor.ActorSystem, pid *actor.PID) (*Group, error) {
	if system == nil || pid == nil {
		return nil, fault.In("attach", 0, fault.Invalid("the actor system or the PID is nil"))
	}
	if _, local := system.ProcessRegistry.GetLocal(pid.Id); !local {
		return nil, fault.In("attach", 0, fault.New(ErrClosed, nil, "no actor %q runs in this system", pid.Id))
	}
	m := &member{conn: connect(system, pid), attached: true}
	id := m.nextID()
	return m.await(ctx, id, messages.Join{ID: id})
}

// Rejoin closes the world group and its splits, and returns the next epoch once
// that has formed, as in [Join]. Peers that are still in this epoch get
// [ErrLost]. It fails at once if a rank has closed or the job was ended, and with
// [ErrEvicted] if this process has lost its seat. After an error nothing is left
// open. Under [Run], which rejoins by itself, it is refused.
func (g *Group) Rejoin(ctx context.Context) (*Group, error) {
	if !g.world {
		return nil, fault.In("rejoin", 0, fault.Invalid("only the world group can rejoin"))
	}
	if g.underRun() {
		return nil, fault.In("rejoin", 0, fault.Invalid("Run does the rejoining: return the error from work"))
	}
	return g.rejoin(ctx)
}

func (g *Group) rejoin(ctx context.Context) (*Group, error) {
	if g.closed.Swap(true) {
		return nil, fault.In("rejoin", 0, fault.New(ErrClosed, nil, "the group is closed"))
	}
	id := g.member.nextID()
	return g.member.await(ctx, id, messages.Rejoin{ID: id, Group: g.info.ID, Timeout: backstop(ctx)})
}

func hostRoot(cfg Config) (*Root, error) {
	rootCfg := RootConfig{ID: cfg.ID, Logger: cfg.Logger, System: cfg.System}
	rootCfg.Net = NetSettings{Family: cfg.Net.Family, Transport: cfg.Net.Transport}
	switch {
	case cfg.ID.Addr() == "" && cfg.Size == 1:
		rootCfg.Listen, rootCfg.Net.Family = "127.0.0.1:0", 0
	case cfg.ID.Addr() == "":
		return nil, fault.In("join", 0, fault.Invalid("HostRoot needs an ID, whose address the other ranks dial"))
	case cfg.Net.Advertise != "":
		rootCfg.Listen = allAddresses(cfg.ID) // behind NAT, the ID's address is not this host's
	}
	return NewRoot(rootCfg)
}

func allAddresses(id ID) string {
	return id.Addr()[strings.LastIndex(id.Addr(), ":"):]
}

// backstop returns the actor's own limit on joining: its default, or else just
// enough that ctx ends first.
func backstop(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return max(time.Until(deadline), 0) + time.Second
	}
	return 0
}

// await waits for an epoch, and frees everything if none comes.
func (m *member) await(ctx context.Context, id messages.RequestID, request any) (*Group, error) {
	reply := m.ask(ctx, id, request)
	if reply.Err != nil {
		_ = m.leave(nil) // no group is open, so nothing can be undelivered
		return nil, reply.Err
	}
	g := m.open(reply.Group)
	g.world = true
	return g, nil
}

// leave closes every group, as a failure if there is a cause.
func (m *member) leave(cause error) error {
	id := m.nextID()
	return m.closing(m.ask(context.Background(), id, messages.Leave{ID: id, Cause: cause}))
}

// closing completes a Close or Leave, which is no error on a stopped actor.
func (m *member) closing(reply messages.Reply) error {
	if reply.Stopping {
		<-m.stopped
		if m.root != nil {
			m.root.stop()
		}
	}
	if errors.Is(reply.Err, ErrClosed) {
		return nil
	}
	return reply.Err
}
