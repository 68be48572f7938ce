package api_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/muster/muster"
)

var echoing = map[string]muster.Handler{
	"echo": func(_ context.Context, _ int, request []byte) ([]byte, error) { return request, nil },
	"who":  func(_ context.Context, from int, _ []byte) ([]byte, error) { return fmt.Append(nil, from), nil },
}

func callExactly(ctx context.Context, g *muster.Group, to int, method string, request, want []byte) error {
	got, err := g.Call(ctx, to, method, request)
	if err != nil {
		return err
	}
	return sameBytes("answer to "+method, got, want)
}

// gate is a handler that waits until it is released or cancelled.
type gate struct{ entered, release, cancelled chan struct{} }

func newGate() gate {
	return gate{make(chan struct{}, 2048), make(chan struct{}), make(chan struct{}, 2048)}
}

func (g gate) serve(c *muster.Config) {
	c.Handlers = map[string]muster.Handler{"echo": echoing["echo"], "wait": func(ctx context.Context, _ int, request []byte) ([]byte, error) {
		g.entered <- struct{}{}
		select {
		case <-g.release:
			return request, nil
		case <-ctx.Done():
			g.cancelled <- struct{}{}
			return nil, ctx.Err()
		}
	}}
}

// enter starts a call and waits until its handler runs.
func (g gate) enter(ctx context.Context, t *testing.T, from *muster.Group, to int) *task {
	t.Helper()
	call := do(t, func() error { return callExactly(ctx, from, to, "wait", []byte("slow"), []byte("slow")) })
	receive(t, "the handler to start", g.entered)
	return call
}

func TestCallRunsWhateverTheTargetDoes(t *testing.T) {
	overEachLink(t, 3, func(t *testing.T, j *job) {
		groups := j.form()
		blocked := do(t, func() error { return groups[1].Barrier(j.ctx) })
		j.awaitCalls(1, 1)
		for to := range 3 { // itself, a blocked rank and an idle one
			for _, n := range []int{0, 10, 2*mib + 1} {
				must(t, callExactly(j.ctx, groups[0], to, "echo", pattern(n, n), pattern(n, n)))
			}
		}
		healthy(j.ctx, t, groups[0], groups[2])
		blocked.value()
	}, serving(echoing))
}

func TestHandlersAreLiveInEveryEpochAndSplit(t *testing.T) {
	for _, share := range []bool{false, true} {
		j := newJob(t, 6, serving(echoing), func(c *muster.Config) { c.SplitShare = share })
		var ranks []*task
		for rank := range 6 {
			callAll := func(g *muster.Group, err error) (*muster.Group, error) {
				for to := 0; err == nil && to < g.Size(); to++ {
					err = callExactly(j.ctx, g, to, "who", nil, fmt.Append(nil, rank))
				}
				return g, err
			}
			ranks = append(ranks, do(t, func() error {
				g, err := callAll(muster.Join(j.ctx, j.config(rank)))
				for epoch := 1; err == nil; epoch++ {
					half, splitErr := callAll(g.Split(j.ctx, parity(rank), -rank))
					if err = errors.Join(splitErr, g.Barrier(j.ctx)); errors.Is(err, muster.ErrLost) && splitErr == nil {
						err = nil // a faster rank has rejoined
					}
					if epoch == 3 && err == nil {
						return errors.Join(half.Close(), g.Close())
					}
					if err == nil {
						g, err = callAll(g.Rejoin(j.ctx))
					}
				}
				return err
			}))
		}
		values(ranks)
	}
}

func TestCallsFinishOutOfOrder(t *testing.T) {
	gate := newGate()
	ctx, groups := form(t, 2, gate.serve)
	var slow []*task
	for range 50 {
		slow = append(slow, gate.enter(ctx, t, groups[0], 1))
	}
	must(t, callExactly(ctx, groups[0], 1, "echo", []byte("quick"), []byte("quick")))
	close(gate.release)
	values(slow)
}

func TestCallsBeyondTheHandlerLimitWaitTheirTurn(t *testing.T) {
	const limit = 1024
	gate := newGate()
	ctx, groups := form(t, 2, gate.serve)
	var calls []*task
	for range limit {
		calls = append(calls, gate.enter(ctx, t, groups[0], 1))
	}
	calls = append(calls, do(t, func() error { return errorOf(groups[0].Call(ctx, 1, "wait", nil)) }))
	fails(t, errorOf(groups[0].Call(within(t, brief/10), 1, "echo", nil))).is(context.DeadlineExceeded)
	healthy(ctx, t, groups...)
	close(gate.release)
	values(calls)
}

func TestHandlersThatAreLeftBehindFreeTheirPlaces(t *testing.T) {
	t.Parallel()
	const limit = 1024
	var entered sync.WaitGroup
	entered.Add(limit)
	release := make(chan struct{})
	defer close(release)
	ctx, groups := form(t, 2, serving(map[string]muster.Handler{
		"echo": echoing["echo"],
		"stuck": func(context.Context, int, []byte) ([]byte, error) {
			entered.Done()
			<-release
			return nil, nil
		},
	}))
	parts := split(ctx, t, groups, oneColor)
	var calls []*task
	for range limit {
		calls = append(calls, do(t, func() error { return errorOf(parts[0].Call(ctx, 1, "stuck", nil)) }))
	}
	entered.Wait()
	must(t, parts[1].Close())
	for _, call := range calls {
		fails(t, call.err()).is(muster.ErrPeerClosed)
	}
	must(t, callExactly(ctx, groups[0], 1, "echo", nil, nil))
}

func TestCancellingACallCancelsItsHandler(t *testing.T) {
	gate := newGate()
	ctx, groups := form(t, 2, gate.serve)
	bystander := gate.enter(ctx, t, groups[0], 1)
	for to := range 2 {
		callCtx, cancel := context.WithCancel(ctx)
		call := gate.enter(callCtx, t, groups[0], to)
		cancel()
		fails(t, call.err()).is(context.Canceled)
		receive(t, "the handler to be cancelled", gate.cancelled)
	}
	close(gate.release)
	bystander.value()
	healthy(ctx, t, groups...)
}

func TestHandlersEndWithTheirGroup(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(caller, target *muster.Group)
		kind error
	}{
		"abort":         {func(_, target *muster.Group) { target.Abort(nil) }, muster.ErrAborted},
		"target closes": {func(_, target *muster.Group) { _ = target.Close() }, muster.ErrPeerClosed},
		"caller closes": {func(caller, _ *muster.Group) { _ = caller.Close() }, muster.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			gate := newGate()
			ctx, groups := form(t, 2, gate.serve)
			call := gate.enter(ctx, t, groups[0], 1)
			c.end(groups[0], groups[1])
			fails(t, call.err()).is(c.kind)
			receive(t, "the handler to be cancelled", gate.cancelled)
		})
	}
}

func TestHandlerFailuresHarmNothingElse(t *testing.T) {
	ctx, groups := form(t, 2, serving(map[string]muster.Handler{
		"echo":  echoing["echo"],
		"fail":  func(context.Context, int, []byte) ([]byte, error) { return nil, errors.New("disk\nfull") },
		"panic": func(context.Context, int, []byte) ([]byte, error) { panic("out of cheese") },
		"exit":  func(context.Context, int, []byte) ([]byte, error) { runtime.Goexit(); return nil, nil },
	}))
	for method, says := range map[string]string{"fail": "full", "panic": "out of cheese", "exit": "exit", "nonesuch": "nonesuch"} {
		for to := range 2 {
			fails(t, errorOf(groups[0].Call(ctx, to, method, nil))).isNot(muster.ErrAborted).isNot(context.DeadlineExceeded).says(says)
			must(t, callExactly(ctx, groups[0], to, "echo", []byte("x"), []byte("x")))
		}
	}
	healthy(ctx, t, groups...)
}

func TestProxyLivesUntilItsLastGroupCloses(t *testing.T) {
	for _, share := range []bool{false, true} {
		gate, system := newGate(), newSystem()
		ctx, groups := form(t, 2, gate.serve, func(c *muster.Config) { c.SplitShare, c.System = share, system })
		before := len(actorsIn(system))
		first, second := split(ctx, t, groups, oneColor), split(ctx, t, groups, oneColor)
		must(t, callExactly(ctx, first[0], 1, "echo", nil, nil))
		call := gate.enter(ctx, t, second[0], 1)
		equal(t, "splits have proxies of their own", len(actorsIn(system)) > before, !share)
		each(t, append(groups, first...), (*muster.Group).Close)
		must(t, callExactly(ctx, second[1], 0, "echo", nil, nil))
		close(gate.release)
		call.value()
	}
}
