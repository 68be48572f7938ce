// Package proxies runs a rank's calls on its proxies: the children that serve its
// Handlers, and the user's own actor. Whatever they do, the rank gets one Result for
// each call, and never waits.
package proxies

import (
	"bytes"
	"context"
	"errors"
	"runtime/pprof"
	"strconv"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/proxy"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/messages"
)

// Config says who serves a rank's calls.
type Config struct {
	Handlers map[string]messages.Handler
	// Proxy, if set, serves the methods that Handlers lacks.
	Proxy  *actor.PID
	Logger zerolog.Logger
}

// Result is how a call ended. No method of Err runs the user's code.
type Result struct {
	ID    uint64
	Reply []byte
	Err   error
}

// Ref is one of a rank's own proxies.
type Ref struct {
	address mailbox.Address
	name    string
	stopped bool
}

// Set is a rank's proxies. Only that rank's Receive may call its methods.
type Set struct {
	ctx      actor.Context
	handlers map[string]messages.Handler
	props    *actor.Props
	calls    *calls
	user     *userProxy // or nil
	main     *Ref
	live     map[string]*Ref // by PID
	// Names are reused, because protoactor's registry grows with each new one.
	freeNames []string
}

var errStopped = errors.New("the proxy has stopped")

// New spawns the main proxy, and posts results to self. End the Set with StopAll or
// Forget.
func New(ctx actor.Context, self mailbox.Address, cfg Config) *Set {
	s := &Set{
		ctx:      ctx,
		handlers: cfg.Handlers,
		props:    mailbox.Direct(proxy.Props(proxy.Config{Handlers: cfg.Handlers, Logger: cfg.Logger})),
		calls:    newCalls(ctx.ActorSystem(), self),
		live:     map[string]*Ref{},
	}
	if cfg.Proxy != nil {
		s.user = &userProxy{pid: cfg.Proxy, calls: s.calls}
		s.calls.user = s.user
	}
	s.main = s.Spawn()
	return s
}

// Main serves the world group of every epoch, and the splits that share it.
func (s *Set) Main() *Ref { return s.main }

// Spawn starts a proxy for a split.
func (s *Set) Spawn() *Ref {
	name := "proxy" + strconv.Itoa(len(s.live))
	if last := len(s.freeNames) - 1; last >= 0 {
		name, s.freeNames = s.freeNames[last], s.freeNames[:last]
	}
	pid, err := s.ctx.SpawnNamed(s.props, name)
	if err != nil {
		panic(err) // only for a name in use
	}
	ref := &Ref{address: mailbox.Of(s.ctx.ActorSystem(), pid), name: name}
	s.live[pid.Id] = ref
	return ref
}

// Stop cancels a proxy's calls, and has it stop once its handlers have returned.
func (s *Set) Stop(ref *Ref) {
	if !ref.stopped {
		ref.stopped = true
		ref.address.Post(mailbox.Poisoned{})
	}
}

// StopAll stops every proxy.
func (s *Set) StopAll() {
	for _, ref := range ordered.All(s.live) {
		s.Stop(ref)
	}
}

// OnTerminated notes that a child of the rank has stopped.
func (s *Set) OnTerminated(pid *actor.PID) {
	ref := s.live[pid.GetId()]
	if ref == nil {
		return
	}
	delete(s.live, pid.GetId())
	ref.stopped, s.freeNames = true, append(s.freeNames, ref.name)
	s.calls.failOn(ref, errStopped)
	if s.Idle() {
		s.calls.close()
	}
}

// Forget lets go of the proxies of a rank that stops or restarts. Protoactor stops
// them itself, and a second Stop would be a dead letter.
func (s *Set) Forget() {
	for _, ref := range ordered.All(s.live) {
		ref.stopped = true
		s.calls.failOn(ref, errStopped)
	}
	clear(s.live)
	s.calls.close()
}

// Idle reports whether every proxy has stopped.
func (s *Set) Idle() bool { return len(s.live) == 0 }

// Call starts a call for the group that on serves. Its ID is unique in the process.
func (s *Set) Call(on *Ref, from int, method string, request []byte) (id uint64) {
	ctx, cancel := context.WithCancel(context.Background())
	c := s.calls.open(&call{on: on, cancel: cancel, foreign: s.user != nil && s.handlers[method] == nil})
	message := proxy.Call{Context: ctx, From: from, Method: method, Request: request}
	switch {
	case on.stopped:
		s.calls.fail(c, errStopped)
	case c.foreign:
		s.user.send(c, message)
	default:
		on.address.Request(message, s.calls.returnAddress(c))
	}
	return c.id
}

// Cancel ends a call's context. A handler's Result comes when it has returned, so
// that it counts as running until then. The user's proxy is not waited for.
func (s *Set) Cancel(id uint64) {
	switch c := s.calls.find(uint32(id)); {
	case c == nil || c.id != id:
	case c.foreign:
		s.calls.fail(c, context.Canceled)
	default:
		c.cancel()
	}
}

// Stacks starts a call whose reply is what a panic would print, which the runtime
// cuts off at 64 MiB.
func (s *Set) Stacks() (id uint64) {
	id, rank := lastID.Add(1), s.calls.rank
	go func() {
		const likeAPanic = 2
		var text bytes.Buffer
		err := pprof.Lookup("goroutine").WriteTo(&text, likeAPanic)
		rank.Post(Result{ID: id, Reply: text.Bytes(), Err: err})
	}()
	return id
}
