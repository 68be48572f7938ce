// Package proxy is how a rank serves its peers' calls, whatever its own code is
// doing. A proxy is any actor that answers a [Call] with a [Result].
//
// A rank spawns the proxies for its Handlers itself, from [Props]. To serve calls
// from state that an actor of yours owns, give that actor as the rank's
// Config.Proxy.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/messages"
)

// stopTimeout is how long a poisoned proxy waits for the handlers that it has
// cancelled. Nothing can end one that ignores its context.
const stopTimeout = time.Second

// Call asks a proxy to serve a method. Answer it with Respond and a [Result], or
// keep its Sender and send the Result there later.
type Call struct {
	// Context ends when the call is cancelled or its group ends. No answer is needed
	// after that.
	Context context.Context
	// From is the caller's seat.
	From   int
	Method string
	// Request is the proxy's to keep.
	Request []byte
}

// Result answers a [Call]. The caller gets Reply, which must not be changed
// afterwards, or else the text of Err.
type Result struct {
	Reply []byte
	Err   error
}

// Config describes a proxy that serves handlers.
type Config struct {
	// Handlers are the methods that it serves.
	Handlers map[string]messages.Handler
	// Logger is silent by default.
	Logger zerolog.Logger
}

// Props returns the props of a proxy that runs each call's handler on a goroutine
// of its own. It answers each Call exactly once. Poison cancels the handlers, and
// stops the proxy once they have returned, or after a second.
func Props(cfg Config) *actor.Props {
	return mailbox.Props(func() actor.Actor { return &proxy{handlers: cfg.Handlers, log: logging.New(cfg.Logger)} }, bounce)
}

var errStopped = errors.New("the proxy has stopped")

func bounce(system *actor.ActorSystem, sender *actor.PID, message any) {
	if _, ok := message.(Call); ok {
		system.Root.Send(sender, Result{Err: errStopped})
	}
}

type proxy struct {
	handlers  map[string]messages.Handler
	log       *logging.Log
	self      mailbox.Address
	outbox    *mailbox.Outbox
	running   map[*run]uint64 // with their numbers
	started   uint64
	stopTimer *time.Timer
}

// run is one call of a handler. The proxy gets it as a message once it has ended.
type run struct {
	caller *actor.PID
	cancel context.CancelFunc
	result Result
}

type overdue struct{}

func (p *proxy) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		p.self, p.outbox = mailbox.Of(ctx.ActorSystem(), ctx.Self()), mailbox.NewOutbox(ctx)
	case Call:
		p.start(ctx.Sender(), m)
	case *run:
		p.answer(m, m.result)
		if p.stopTimer != nil && len(p.running) == 0 {
			ctx.Stop(ctx.Self())
		}
	case mailbox.Poisoned:
		p.drain(ctx)
	case overdue:
		p.log.Post(p.log.Warn().Int("handlers", len(p.running)), "leaving behind handlers that ignore their context")
		ctx.Stop(ctx.Self())
	case *actor.Stopping, *actor.Restarting:
		p.abandon()
	case Result: // an answer gets none
	default:
		if p.outbox.Answerable(ctx.Sender(), m) {
			p.outbox.Send(ctx.Sender(), Result{Err: fmt.Errorf("a proxy actor does not understand %T", m)})
		}
	}
}

func (p *proxy) start(caller *actor.PID, call Call) {
	handler := p.handlers[call.Method]
	switch {
	case p.stopTimer != nil:
		p.outbox.Send(caller, Result{Err: errStopped})
		return
	case handler == nil:
		p.outbox.Send(caller, Result{Err: fmt.Errorf("unknown method; it serves %q", slices.Sorted(maps.Keys(p.handlers)))})
		return
	case call.Context == nil:
		call.Context = context.Background()
	}
	r := &run{caller: caller}
	call.Context, r.cancel = context.WithCancel(call.Context)
	if p.running == nil {
		p.running = map[*run]uint64{}
	}
	p.started++
	p.running[r] = p.started
	go p.serve(r, handler, call)
}

// serve runs beside the actor, and so touches none of its state.
func (p *proxy) serve(r *run, handler messages.Handler, call Call) {
	returned := false
	defer func() {
		if !returned {
			reason := recover()
			if reason == nil {
				reason = "it called runtime.Goexit"
			}
			r.result.Err = fmt.Errorf("the handler panicked: %v", reason)
			p.log.Post(p.log.Error().Err(r.result.Err).Str("method", call.Method).Bytes("stack", debug.Stack()), "a handler panicked")
		}
		p.self.Post(r)
	}()
	r.result.Reply, r.result.Err = handler(call.Context, call.From, call.Request)
	returned = true
}

func (p *proxy) answer(r *run, result Result) {
	if _, running := p.running[r]; running { // else it is from before a restart
		delete(p.running, r)
		r.cancel()
		p.outbox.Send(r.caller, result)
	}
}

func (p *proxy) numberOf(r *run) uint64 { return p.running[r] }

// drain cancels the handlers, and stops the actor once they have returned.
func (p *proxy) drain(ctx actor.Context) {
	for r := range ordered.By(p.running, p.numberOf) {
		r.cancel()
	}
	if len(p.running) == 0 {
		ctx.Stop(ctx.Self())
	} else if p.stopTimer == nil {
		p.stopTimer = time.AfterFunc(stopTimeout, func() { p.self.Post(overdue{}) })
	}
}

func (p *proxy) abandon() {
	for r := range ordered.By(p.running, p.numberOf) {
		p.answer(r, Result{Err: errStopped})
	}
	if p.stopTimer != nil {
		p.stopTimer.Stop()
	}
	p.log.Flush()
}
