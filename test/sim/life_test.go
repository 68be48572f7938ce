package sim

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/rank"
)

// life is one holder of a rank, from its Join to its Close.
type life struct {
	job     *job
	process *process
	rank    int
	name    string
	dice    dice
	ctx     context.Context
	cancel  context.CancelFunc
	stopped atomic.Bool // a fault has stopped its actor, or ended its context

	// Under job.mu:
	bornAt, endedAt time.Duration
	killedAt        time.Duration // by a crash or a stop
	interruptedAt   time.Duration
	stage           int           // counts its calls of Run
	askedAt         time.Duration // when it last began to join or rejoin
	succeeded       bool
	actor           *actor.PID // if the life has spawned it itself
	session         *session   // the latest
}

func (l *life) alive() bool { return l.endedAt == forever }

// counts reports whether what this life sees is held against muster.
func (l *life) counts() bool { return !l.process.dead() && !l.stopped.Load() && l.job.ctx.Err() == nil }

func (l *life) violate(invariant, format string, args ...any) {
	if l.counts() {
		l.job.violate(invariant, l.name+": "+format, args...)
	}
}

func (l *life) live() error {
	defer l.cancel()
	j := l.job
	cfg := j.config(l.process, l.name)
	cfg.Rank, cfg.Host, cfg.Handlers = l.rank, j.hosts[l.rank], l.handlers()
	cfg.StartID = rand.Text() // by default, all simulated processes would count as this one
	cfg.HostRoot = j.hostedRoot && l.rank == 0
	cfg.Proxy = cfg.System.Root.Spawn(actor.PropsFromProducer(func() actor.Actor { return l }))
	defer cfg.System.Root.Stop(cfg.Proxy)
	if j.useRun {
		return l.underRun(cfg)
	}
	return l.byHand(cfg)
}

// byHand joins, and rejoins after every failure.
func (l *life) byHand(cfg muster.Config) error {
	ctx := l.ctx
	joinCtx := ctx
	if l.dice.oneIn(12) {
		var cancel context.CancelFunc
		joinCtx, cancel = context.WithTimeout(ctx, l.dice.upTo(100*time.Millisecond))
		defer cancel()
	}
	var g *muster.Group
	err := l.job.call(l.name, "join", func() (err error) {
		g, err = l.join(joinCtx, cfg)
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) && joinCtx.Err() != nil {
		l.job.total.count("joins given up")
		return err
	}
	for err == nil {
		s := l.enter(g)
		if err = s.work(ctx); err == nil || s.closedWorld {
			s.closeAll()
			return err
		}
		err = l.job.call(l.name, "rejoin", func() (err error) {
			g, err = g.Rejoin(ctx)
			return err
		})
		s.closeAll() // Rejoin has closed them, and twice does no harm
	}
	l.checkJoinError(err)
	return err
}

// join spawns the rank actor itself if it can, so that a fault can stop it.
func (l *life) join(ctx context.Context, cfg muster.Config) (*muster.Group, error) {
	if cfg.HostRoot || l.dice.oneIn(3) {
		return muster.Join(ctx, cfg)
	}
	pid := cfg.System.Root.Spawn(rank.Props(rank.Config{
		ID: cfg.ID, Rank: cfg.Rank, Size: cfg.Size, StartID: cfg.StartID, Handlers: cfg.Handlers, Proxy: cfg.Proxy, SplitShare: cfg.SplitShare,
		Host: cfg.Host, FailureTimeout: cfg.FailureTimeout, MaxUnmatched: cfg.MaxUnmatched,
		Logger: cfg.Logger, Net: cfg.Net, Endpoint: cfg.Endpoint,
	}))
	l.job.locked(func() { l.actor = pid })
	return muster.Attach(ctx, cfg.System, pid)
}

func (l *life) checkJoinError(err error) {
	j := l.job
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case !l.counts():
	case j.isAbort(err):
		j.total.count("joins aborted")
	case errors.Is(err, muster.ErrEvicted) && j.rivalry:
		j.total.count("joins evicted")
	case errors.Is(err, muster.ErrRejected) && j.rivalry:
		j.total.count("joins rejected")
	case errors.Is(err, muster.ErrPeerClosed) && (j.closing || j.gaveUp):
		j.total.count("joins after a close")
	default:
		l.violate("errors", "nothing explains this end: %v", err)
	}
}
