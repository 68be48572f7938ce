package mesh

import (
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/runqueue"
	"github.com/muster/muster/netio"
)

// countSilence runs at each tick, and reports whether the link has been quiet for half
// of its timeout. The caller holds the endpoint's mutex.
func (l *Link) countSilence(elapsed time.Duration) (quiet bool) {
	live := &l.liveness
	switch {
	case l.heard.Swap(false):
		live.silent = 0
	case !live.queueing:
		live.silent += elapsed
	}
	return live.silent >= live.timeout/2 && !live.queueing && l.ctx.Err() == nil
}

// Lively reports whether the link has heard its peer within half of its timeout, as a
// sound one always has.
func (l *Link) Lively() bool {
	l.endpoint.mu.Lock()
	defer l.endpoint.mu.Unlock()
	return l.conn != nil && l.ctx.Err() == nil && l.liveness.silent < l.liveness.timeout/2
}

// endIfSilent ends a quiet link on which nothing has come for its timeout. That nothing
// has been read does not show this: the link's goroutine may be waiting for a thread, or
// be held up in an actor. The caller holds the endpoint's mutex.
func (l *Link) endIfSilent() {
	live := &l.liveness
	switch socket := rawOf(l.conn); {
	case socket == nil:
		live.queueing = true
		l.endpoint.running.Go(l.queueForThread)
	case live.silent >= live.timeout && !readable(socket) && !l.hasHeard():
		l.cancel(l.silenceFailure())
	}
}

// hasHeard waits for a poller that has taken bytes from the socket to say so.
func (l *Link) hasHeard() bool {
	l.in.mu.Lock()
	defer l.in.mu.Unlock()
	return l.heard.Load()
}

// queueForThread is for a dial or a Transport's connection, where the kernel cannot
// say whether an answer has come. It waits for a thread as the link's goroutine must,
// and counts no more of that wait than a sixteenth of the timeout. So the second half
// of a timeout gives that goroutine eight turns, which is enough for a handshake.
func (l *Link) queueForThread() {
	wait := runqueue.Wait()
	l.endpoint.mu.Lock()
	defer l.endpoint.mu.Unlock()
	live := &l.liveness
	live.queueing = false
	switch {
	case live.silent < live.timeout:
		live.silent += min(wait, live.timeout/16)
	case l.conn == nil:
		l.cancel(l.dialFailure(wait))
	case l.inRead.Load() && !l.heard.Load():
		l.cancel(l.silenceFailure())
	}
}

func (l *Link) silenceFailure() *failure {
	return &failure{Silent, fmt.Errorf("silent for %v", l.liveness.timeout)}
}

// dialFailure explains a dial that has not succeeded in time, in a process whose
// goroutines wait so long for a thread. The caller holds the endpoint's mutex.
func (l *Link) dialFailure(wait time.Duration) *failure {
	timeout := l.liveness.timeout
	switch err := l.dial.lastErr; {
	case errors.Is(err, netio.ErrLocal):
		return &failure{Local, err}
	case l.peer != 0 && wait >= limits.ConnectTimeout: // listeners do not wait for such a dialer
		return &failure{Local, fmt.Errorf("it is too busy to connect to %s: its goroutines wait %v for a thread", l.addr, wait.Round(time.Second/10))}
	case err != nil:
		return &failure{Unreachable, fmt.Errorf("no connection to %s after %v: %w", l.addr, timeout, err)}
	}
	return &failure{Unreachable, fmt.Errorf("no answer from %s for %v", l.addr, timeout)}
}
