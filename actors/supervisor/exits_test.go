package supervisor

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/quiet"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

// lagging is a supervisor to which all news from Formed on comes after the first exit.
type lagging struct {
	*supervisor
	held      []any
	overtaken bool
}

type replay struct {
	actor.Context
	message any
}

func (r replay) Message() any { return r.message }

func (l *lagging) Receive(ctx actor.Context) {
	_, isExit := ctx.Message().(exited)
	_, isFormed := ctx.Message().(messages.Formed)
	switch {
	case isExit && !l.overtaken:
		l.overtaken = true
		l.supervisor.Receive(ctx)
		for _, m := range l.held {
			l.supervisor.Receive(replay{ctx, m})
		}
	case !l.overtaken && (isFormed || l.held != nil):
		l.held = append(l.held, ctx.Message())
	default:
		l.supervisor.Receive(ctx)
	}
}

func TestAnExitThatOvertakesFormedBlursNoBlame(t *testing.T) {
	bad, peerGone := errors.New("bad input"), make(chan struct{})
	cfg := Config{Size: 2, Policy: RestartNever, Grace: time.Hour, Root: root.Config{Listen: "127.0.0.1:0"}}
	cfg.Member = Func(func(ctx context.Context, seat Seat) error {
		g, err := muster.Join(ctx, muster.Config{ID: seat.ID, Rank: seat.Rank, Size: seat.Size})
		if err != nil {
			return err
		}
		defer func() { _ = g.Close() }()
		if seat.Rank == 0 {
			_, err := g.Recv(ctx, 1, 0)
			return err
		}
		g.Abort(bad)
		select { // the culprit is the last to exit
		case <-peerGone:
		case <-ctx.Done():
		}
		return bad
	})
	cfg.fillDefaults()
	verdicts, formed := make(chan messages.Verdict, 1), false
	system := quiet.System(nil)
	defer system.Root.Stop(system.Root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		switch m := ctx.Message().(type) {
		case *actor.Started:
			ctx.Spawn(mailbox.Unfronted(func() actor.Actor { return &lagging{supervisor: &supervisor{cfg: cfg, timers: map[*timer]struct{}{}}} }))
		case messages.Formed:
			formed = true
		case messages.MemberExited:
			if !formed {
				t.Errorf("the exit of rank %d came before its epoch", m.Rank)
			}
			if m.Rank == 0 {
				close(peerGone)
			}
		case messages.Verdict:
			verdicts <- m
		}
	})))
	select {
	case v := <-verdicts:
		if v.Culprit == nil || v.Culprit.Rank != 1 || v.Culprit.Stopped {
			t.Errorf("the culprit is %+v", v.Culprit)
		}
	case <-time.After(testjob.Patience):
		t.Fatal("no verdict")
	}
}
