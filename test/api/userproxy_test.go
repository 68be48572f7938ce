package api_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/proxy"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

// withProxy forms a group of two that serves echoing, and all else by one actor.
func withProxy(t *testing.T, props *actor.Props) (context.Context, []*muster.Group, func()) {
	system := newSystem()
	pid := spawn(t, system, props)
	ctx, groups := form(t, 2, serving(echoing), func(c *muster.Config) { c.System, c.Proxy = system, pid })
	return ctx, groups, func() { system.Root.Stop(pid) }
}

func onCall(serve func(actor.Context, proxy.Call), options ...actor.PropsOption) *actor.Props {
	return actor.PropsFromFunc(func(ctx actor.Context) {
		if call, ok := ctx.Message().(proxy.Call); ok {
			serve(ctx, call)
		}
	}, options...)
}

func TestOwnActorServesWhatHandlersLack(t *testing.T) {
	count := 0
	ctx, groups, _ := withProxy(t, onCall(func(ctx actor.Context, call proxy.Call) {
		if count++; call.Method == "fail" {
			ctx.Respond(&proxy.Result{Err: fmt.Errorf("no room: %w", muster.ErrTooLarge)})
			return
		}
		ctx.Respond(proxy.Result{Reply: fmt.Appendf(nil, "%s %s from %d is #%d", call.Method, call.Request, call.From, count)})
	}))
	parts := split(ctx, t, groups, oneColor)
	must(t, callExactly(ctx, groups[0], 1, "take", []byte("a"), []byte("take a from 0 is #1")))
	must(t, callExactly(ctx, groups[0], 1, "echo", []byte("b"), []byte("b")))
	must(t, callExactly(ctx, parts[1], 0, "take", []byte("c"), []byte("take c from 1 is #2")))
	fails(t, errorOf(groups[0].Call(ctx, 1, "fail", nil))).is(muster.ErrTooLarge).blames(1).says("no room")
}

func TestOwnActorMayAnswerLaterInAnyOrder(t *testing.T) {
	var answers []func()
	ctx, groups, _ := withProxy(t, onCall(func(ctx actor.Context, call proxy.Call) {
		sender := ctx.Sender()
		answers = append(answers, func() { ctx.Send(sender, proxy.Result{Reply: call.Request}) })
		for i := 7; len(answers) == 8 && i >= 0; i-- {
			answers[i]()
			answers[i]()
		}
	}))
	var calls []*task
	for i := range byte(8) {
		calls = append(calls, do(t, func() error { return callExactly(ctx, groups[0], 1, "park", []byte{i}, []byte{i}) }))
	}
	values(calls)
}

func TestPropsServeAsAProxy(t *testing.T) {
	gate := newGate()
	var cfg muster.Config
	gate.serve(&cfg)
	ctx, groups, stop := withProxy(t, proxy.Props(proxy.Config{Handlers: cfg.Handlers}))
	fails(t, errorOf(groups[0].Call(ctx, 1, "nonesuch", nil))).says("nonesuch", "unknown method")
	callCtx, cancel := context.WithCancel(ctx)
	for _, end := range []func(){cancel, stop} {
		call := gate.enter(callCtx, t, groups[0], 1)
		end()
		fails(t, call.err()).isNot(context.DeadlineExceeded)
		receive(t, "the handler to be cancelled", gate.cancelled)
		callCtx = ctx
	}
}

func TestBrokenProxyHarmsNothing(t *testing.T) {
	check := func(t *testing.T, says string, serve func(actor.Context, proxy.Call)) {
		ctx, groups, _ := withProxy(t, onCall(serve))
		for range 2 {
			fails(t, errorOf(groups[0].Call(ctx, 1, "any", nil))).isNot(context.DeadlineExceeded).blames(1).says(says)
		}
		must(t, callExactly(ctx, groups[0], 1, "echo", nil, nil))
		healthy(ctx, t, groups...)
	}
	t.Run("stops", func(t *testing.T) {
		check(t, "the proxy has stopped", func(ctx actor.Context, _ proxy.Call) { ctx.Stop(ctx.Self()) })
	})
	for _, rubbish := range []any{"yes", nil, (*proxy.Result)(nil)} {
		t.Run(fmt.Sprintf("answers %T", rubbish), func(t *testing.T) {
			check(t, fmt.Sprintf("answered with %T", rubbish), func(ctx actor.Context, _ proxy.Call) { ctx.Respond(rubbish) })
		})
	}
	t.Run("answers a bad error", func(t *testing.T) {
		check(t, "boom", func(ctx actor.Context, _ proxy.Call) { ctx.Respond(proxy.Result{Err: explosive{}}) })
	})
}

func TestSilentProxyHoldsUpOnlyItsCalls(t *testing.T) {
	for name, options := range map[string][]actor.PropsOption{
		"never answers":                nil,
		"full mailbox":                 {actor.WithMailbox(actor.Bounded(2))},
		"runs on a caller's goroutine": {actor.WithDispatcher(actor.NewSynchronizedDispatcher(1))},
	} {
		t.Run(name, func(t *testing.T) {
			const beyondTheHandlerLimit = 1100
			stuck, contexts := newStall(), make(chan context.Context, 1)
			defer stuck.release()
			ctx, groups, _ := withProxy(t, onCall(func(_ actor.Context, call proxy.Call) {
				if call.Method == "first" {
					contexts <- call.Context
					stuck.wait()
				}
			}, options...))
			callCtx, cancel := context.WithCancel(ctx)
			call := func(method string) *task {
				return do(t, func() error { return errorOf(groups[0].Call(callCtx, 1, method, nil)) })
			}
			calls, first := []*task{call("first")}, receive(t, "the first call", contexts)
			for range beyondTheHandlerLimit {
				calls = append(calls, call("more"))
			}
			healthy(ctx, t, groups...)
			cancel()
			for _, call := range calls {
				fails(t, call.err()).is(context.Canceled)
			}
			receive(t, "the call's context to end", first.Done())
			must(t, callExactly(ctx, groups[0], 1, "echo", nil, nil))
			last := do(t, func() error { return errorOf(groups[0].Call(ctx, 1, "last", nil)) })
			must(t, do(t, groups[1].Close).err())
			fails(t, last.err()).is(muster.ErrPeerClosed)
		})
	}
}

func TestProxyMustRunInTheRanksSystem(t *testing.T) {
	pid := spawn(t, newSystem(), onCall(nil))
	fails(t, newJob(t, 1).join(0, func(c *muster.Config) { c.Proxy = pid }).err()).says("Proxy needs System")
	ctx, groups := form(t, 1, func(c *muster.Config) { c.System, c.Proxy = newSystem(), actor.NewPID("127.0.0.1:1", "far") })
	fails(t, errorOf(groups[0].Call(ctx, 0, "any", nil))).says(`no actor "far" runs`)
}

type (
	pointerError struct{ text string }
	exitingError struct{}
)

func (e *pointerError) Error() string { return e.text }
func (exitingError) Error() string    { runtime.Goexit(); return "" }

func TestUnreadableHandlerErrorHarmsNothing(t *testing.T) {
	for says, err := range map[string]error{
		"nil *muster.Error":          (*muster.Error)(nil),
		"nil *api_test.pointerError": (*pointerError)(nil),
		"boom":                       explosive{},
		"cannot be read":             exitingError{},
		"wrapped":                    errors.Join(errors.New("wrapped"), (*muster.Error)(nil)),
	} {
		ctx, groups := form(t, 2, serving(map[string]muster.Handler{
			"fail": func(context.Context, int, []byte) ([]byte, error) { return []byte("unused"), err },
		}))
		for to := range 2 {
			fails(t, errorOf(groups[0].Call(ctx, to, "fail", nil))).isNot(muster.ErrAborted).isNot(context.DeadlineExceeded).says(says)
		}
		healthy(ctx, t, groups...)
	}
}

func TestNilPointerAsACauseHarmsNothing(t *testing.T) {
	for _, cause := range []error{(*muster.Error)(nil), (*pointerError)(nil)} {
		ended, cancel := context.WithCancelCause(bounded(t))
		cancel(cause)
		for _, end := range []func(*job, *muster.Group){
			func(_ *job, g *muster.Group) { g.Abort(cause) },
			func(j *job, _ *muster.Group) { j.root.Abort(cause) },
			func(_ *job, g *muster.Group) {
				fails(t, recvError(ended, g, 0, 0)).is(context.Canceled)
				fails(t, g.Barrier(ended)).is(context.Canceled)
			},
		} {
			j := newJob(t, 2)
			groups := j.form()
			end(j, groups[0])
			poisoned(t, groups[1]).is(muster.ErrAborted).isNot(muster.ErrLost).says("nil")
		}
		failing := supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
			return muster.Run(ctx, muster.Config{ID: seat.ID, Size: 1}, func(context.Context, *muster.Group) error { return cause })
		})
		verdicts := map[string]messages.Verdict{
			"rank 0 failed": supervisor.Run(bounded(t), nil, supervisor.Config{Size: 1, Member: failing, Policy: supervisor.RestartNever}, nil),
			"cancelled":     supervisor.Run(ended, nil, idleMembers(), nil),
		}
		for says, verdict := range verdicts {
			fails(t, verdict.Err).says(says, "nil")
		}
	}
}
