package proxies

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/proxy"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/messages"
)

var lastID atomic.Uint64

// call is one that has no result yet.
type call struct {
	id     uint64
	on     *Ref
	cancel context.CancelFunc
	// foreign is set if the user's proxy serves it. It is then unsent, under that
	// proxy's lock, while it waits for room in its mailbox.
	foreign bool
	unsent  *list.Element
}

// calls is where proxies send their answers. It is a bare protoactor process. Each
// call's Sender is its PID, with the low bits of the call's ID as the RequestId.
type calls struct {
	system *actor.ActorSystem
	pid    *actor.PID
	rank   mailbox.Address
	user   *userProxy // or nil

	mu        sync.Mutex
	byRequest map[uint32]*call
	byProxy   map[*Ref]map[*call]struct{}
}

func newCalls(system *actor.ActorSystem, rank mailbox.Address) *calls {
	s := &calls{system: system, rank: rank, byRequest: map[uint32]*call{}, byProxy: map[*Ref]map[*call]struct{}{}}
	s.pid, _ = system.ProcessRegistry.Add(s, "muster-calls"+strconv.FormatUint(lastID.Add(1), 10))
	return s
}

func (s *calls) close() {
	s.system.ProcessRegistry.Remove(s.pid)
	if s.user != nil {
		s.user.unwatch()
	}
}

// open gives a call its ID.
func (s *calls) open(c *call) *call {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c.id == 0 || s.byRequest[uint32(c.id)] != nil {
		c.id = lastID.Add(1)
	}
	s.byRequest[uint32(c.id)] = c
	if s.byProxy[c.on] == nil {
		s.byProxy[c.on] = map[*call]struct{}{}
	}
	s.byProxy[c.on][c] = struct{}{}
	return c
}

func (s *calls) returnAddress(c *call) *actor.PID {
	return &actor.PID{Address: s.pid.Address, Id: s.pid.Id, RequestId: uint32(c.id)}
}

func (s *calls) find(request uint32) *call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byRequest[request]
}

// settle ends a call, and reports whether its result is the caller's to post.
func (s *calls) settle(c *call) bool {
	s.mu.Lock()
	_, open := s.byProxy[c.on][c]
	if open {
		delete(s.byRequest, uint32(c.id))
		delete(s.byProxy[c.on], c)
	}
	s.mu.Unlock()
	if c.cancel(); c.foreign {
		s.user.withdraw(c)
	}
	return open
}

func (s *calls) fail(c *call, err error) {
	if s.settle(c) {
		s.rank.Post(Result{ID: c.id, Err: err})
	}
}

// failOn fails the calls of a proxy that is gone.
func (s *calls) failOn(ref *Ref, err error) {
	s.mu.Lock()
	left := slices.SortedFunc(maps.Keys(s.byProxy[ref]), func(a, b *call) int { return cmp.Compare(a.id, b.id) })
	s.mu.Unlock()
	for _, c := range left {
		s.fail(c, err)
	}
	s.mu.Lock()
	delete(s.byProxy, ref)
	s.mu.Unlock()
}

// SendUserMessage implements actor.Process. A late or second answer is dropped.
func (s *calls) SendUserMessage(pid *actor.PID, message any) {
	c := s.find(pid.GetRequestId())
	if c == nil || !s.settle(c) {
		return
	}
	answer := resultOf(actor.UnwrapEnvelopeMessage(message))
	if !c.foreign && answer.Err == nil {
		s.rank.Post(Result{ID: c.id, Reply: answer.Reply})
		return
	}
	// The user's actor must not run the rank, nor the rank the user's error.
	go func() {
		result := Result{ID: c.id, Reply: answer.Reply}
		defer func() { s.rank.Post(result) }()
		if answer.Err != nil {
			result.Reply = nil
			copyError(&result.Err, answer.Err)
		}
	}()
}

// SendSystemMessage implements actor.Process. Only the user's proxy is watched.
func (s *calls) SendSystemMessage(_ *actor.PID, message any) {
	if _, ok := message.(*actor.Terminated); !ok || s.user == nil {
		return
	}
	s.user.terminated()
	s.mu.Lock()
	defer s.mu.Unlock()
	var left []*call
	for _, c := range ordered.All(s.byRequest) {
		if c.foreign {
			left = append(left, c)
		}
	}
	go func() {
		for _, c := range left {
			s.fail(c, errStopped)
		}
	}()
}

// Stop implements actor.Process.
func (*calls) Stop(*actor.PID) {}

// NeverBlocks implements mailbox.Prompt.
func (*calls) NeverBlocks() {}

func resultOf(answer any) proxy.Result {
	switch m := answer.(type) {
	case proxy.Result:
		return m
	case *proxy.Result:
		if m != nil {
			return *m
		}
	case *actor.DeadLetterResponse:
		return proxy.Result{Err: errStopped}
	}
	return proxy.Result{Err: fmt.Errorf("the proxy answered with %T, not with a proxy.Result", answer)}
}

// copyError stores all that a caller learns of the user's error: its text, and
// whether it is ErrTooLarge. It stores an error even if err's methods do not return.
func copyError(to *error, err error) {
	*to = fmt.Errorf("the handler's error, a %T, cannot be read", err)
	defer func() {
		reason := recover()
		if value := reflect.ValueOf(err); reason != nil && value.Kind() == reflect.Pointer && value.IsNil() {
			*to = fmt.Errorf("the handler returned a nil %T as its error; for success, return a plain nil", err)
		} else if reason != nil {
			*to = fmt.Errorf("%w: a method of it panicked: %v", *to, reason)
		}
	}()
	var kind error
	if errors.Is(err, messages.ErrTooLarge) {
		kind = messages.ErrTooLarge
	}
	*to = fault.New(kind, nil, "%s", err.Error()).Err
}
