package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/proxy"
)

// longestBlock is the longest that a caller waits for the handler that blocks.
const longestBlock = 20 * time.Millisecond

func (l *life) handlers() map[string]muster.Handler {
	return map[string]muster.Handler{
		"echo":  l.serveEcho,
		"fail":  func(context.Context, int, []byte) ([]byte, error) { return nil, errors.New("fail as asked") },
		"panic": func(context.Context, int, []byte) ([]byte, error) { panic("panic as asked") },
		"wait": func(ctx context.Context, _ int, _ []byte) ([]byte, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		},
		"block": func(ctx context.Context, from int, _ []byte) ([]byte, error) {
			began := now()
			select {
			case <-ctx.Done():
			case <-time.After(longestBlock + promptly):
				l.doubt(began, "calls", "rank %d has cancelled its call, but the handler's context goes on", from)
				<-ctx.Done()
			}
			return nil, ctx.Err()
		},
	}
}

func (l *life) serveEcho(_ context.Context, from int, request []byte) ([]byte, error) {
	label, _, _ := bytes.Cut(request, []byte("|"))
	if _, again := l.job.remember("handled "+string(label), ""); again {
		l.violate("calls", "the handler runs twice for %q", label)
	}
	time.Sleep(time.Duration(len(request)%3) * time.Millisecond)
	return echo(from, l.rank, request), nil
}

// Receive makes a life its rank's Config.Proxy, which never answers "ignore".
func (l *life) Receive(ctx actor.Context) {
	switch call, ok := ctx.Message().(proxy.Call); {
	case !ok, call.Method == "ignore":
	case call.Method == "echo by actor":
		reply, err := l.serveEcho(call.Context, call.From, call.Request)
		ctx.Respond(proxy.Result{Reply: reply, Err: err})
	default:
		ctx.Respond(proxy.Result{Err: errors.New("no such method")})
	}
}

func echo(from, to int, request []byte) []byte {
	return append(fmt.Appendf(nil, "%d>%d ", from, to), request...)
}

// playCalls makes a few calls at once. The barrier keeps their targets open.
func playCalls(s *session, g *group, _ dice) error {
	errs := make([]error, s.dice.IntN(3))
	var callers sync.WaitGroup
	for i := range errs {
		d := s.dice.fork()
		callers.Go(func() { errs[i] = s.callSomeone(g, d) })
	}
	callers.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return s.do(g, "barrier after calls", func() error { return g.Barrier(s.ctx) })
}

func (s *session) callSomeone(g *group, d dice) error {
	to, method := d.IntN(g.Size()), pick(d, "echo", "echo", "echo by actor", "fail", "panic", "block", "ignore", "unknown")
	label, size := fmt.Sprintf("%s call %016x", s.name, d.Uint64()), 64+d.size()
	ctx := s.ctx
	waits := method == "block" || method == "ignore"
	if waits {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.upTo(longestBlock))
		defer cancel()
	}
	var answer []byte
	err := s.try(g, fmt.Sprintf("call %s on %d with %d bytes", method, to, size), func() (err error) {
		request := s.payload(label, size)
		defer clear(request) // it is ours again
		answer, err = g.Call(ctx, to, method, request)
		return err
	})
	switch {
	case err == nil && strings.HasPrefix(method, "echo"):
		return s.expect("calls", g.name+": echo", answer, echo(s.rank, g.ranks[to], s.payload(label, size)))
	case err == nil:
		s.violate("calls", "%s: method %q succeeded", g.name, method)
		return errViolated
	case errors.Is(err, muster.ErrAborted):
	case waits && errors.Is(err, context.DeadlineExceeded),
		(method == "fail" || method == "panic") && strings.Contains(err.Error(), method+" as asked"),
		method == "unknown" && strings.Contains(err.Error(), `"unknown"`):
		return nil
	}
	return s.explain(g, err)
}
