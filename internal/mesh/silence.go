package mesh

import (
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/runqueue"
	"github.com/muster/muster/netio"
)

// turnsToConnect is more than the times that a dial and its handshake wait for a socket.
const turnsToConnect = 8

// judgeSilence ends a link on which nothing has been read for its timeout, unless
// that is this process's own doing: the link's goroutine may be waiting for a
// thread, or be held up in an actor.
func (l *Link) judgeSilence() {
	e := l.endpoint
	e.mu.Lock()
	conn := l.conn
	e.mu.Unlock()

	// The kernel can say whether a socket has unread bytes. Of a dial or a
	// Transport's connection, we only learn by letting its goroutine run.
	var unread bool
	var waited time.Duration
	if socket := rawOf(conn); socket != nil {
		unread = readable(socket)
	} else {
		for turn := 0; turn < turnsToConnect && !l.heard.Load() && l.ctx.Err() == nil; turn++ {
			waited += runqueue.Wait()
		}
		unread = conn != nil && !l.inRead.Load()
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	live := &l.liveness
	live.judging = false
	switch {
	case unread || l.heard.Load() || live.silent < live.timeout: // the next tick looks again
	case l.conn == nil:
		l.cancel(l.dialFailure(waited))
	default:
		l.cancel(&failure{Silent, fmt.Errorf("silent for %v", live.timeout)})
	}
}

// dialFailure explains a dial that has not succeeded in time, although it was
// given further turns, which took waited. The caller holds the endpoint's mutex.
func (l *Link) dialFailure(waited time.Duration) *failure {
	timeout := l.liveness.timeout
	switch err := l.dial.lastErr; {
	case errors.Is(err, netio.ErrLocal):
		return &failure{Local, err}
	case l.peer != 0 && waited > max(timeout, limits.ConnectTimeout):
		turn := (waited / turnsToConnect).Round(time.Millisecond)
		return &failure{Local, fmt.Errorf("it is too busy to connect to %s: its goroutines wait %v for a thread", l.addr, turn)}
	case err != nil:
		return &failure{Unreachable, fmt.Errorf("no connection to %s after %v: %w", l.addr, timeout, err)}
	}
	return &failure{Unreachable, fmt.Errorf("no answer from %s for %v", l.addr, timeout)}
}
