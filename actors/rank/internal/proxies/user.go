package proxies

import (
	"container/list"
	"fmt"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/proxy"
	"github.com/muster/muster/internal/mailbox"
)

// userProxy sends calls to the user's own actor, in order. A send may block or run
// that actor, so a goroutine makes them. A call that ends leaves the queue, which
// is thus no longer than the rank's limit on running calls.
type userProxy struct {
	pid   *actor.PID
	calls *calls

	mu      sync.Mutex
	queue   list.List // of unsent
	sending bool
	watched actor.Process // or nil
	closed  bool
}

type unsent struct {
	*call
	message proxy.Call
}

func (u *userProxy) send(c *call, message proxy.Call) {
	u.mu.Lock()
	defer u.mu.Unlock()
	c.unsent = u.queue.PushBack(unsent{c, message})
	if !u.sending {
		u.sending = true
		go func() {
			for next, ok := u.next(); ok; next, ok = u.next() {
				u.deliver(next)
			}
		}()
	}
}

func (u *userProxy) withdraw(c *call) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if c.unsent != nil {
		u.queue.Remove(c.unsent) // which does nothing to one that has been sent
		c.unsent = nil
	}
}

func (u *userProxy) next() (unsent, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.sending = u.queue.Len() > 0; !u.sending {
		return unsent{}, false
	}
	return u.queue.Remove(u.queue.Front()).(unsent), true
}

func (u *userProxy) deliver(next unsent) {
	process, found := mailbox.Local(u.calls.system, u.pid)
	if !found {
		u.calls.fail(next.call, fmt.Errorf("%w: no actor %q runs in the rank's actor system", errStopped, u.pid.Id))
		return
	}
	u.mu.Lock()
	watch := u.watched == nil && !u.closed
	if watch {
		u.watched = process
	}
	u.mu.Unlock()
	if watch {
		process.SendSystemMessage(u.pid, &actor.Watch{Watcher: u.calls.pid})
	}
	process.SendUserMessage(u.pid, &actor.MessageEnvelope{Message: next.message, Sender: u.calls.returnAddress(next.call)})
}

// terminated lets a later actor of the same name be watched.
func (u *userProxy) terminated() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.watched = nil
}

// unwatch keeps a proxy that outlives many ranks from remembering them all.
func (u *userProxy) unwatch() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.watched != nil {
		go u.watched.SendSystemMessage(u.pid, &actor.Unwatch{Watcher: u.calls.pid})
	}
	u.watched, u.closed = nil, true
}
