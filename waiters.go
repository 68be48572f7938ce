package muster

import (
	"sync"

	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/messages"
)

// A waiter runs on the actor's goroutine, so it must not block.
type waiter interface{ answer(messages.Reply) }

// waiters holds those of a conn's unanswered requests. Its zero value is open and empty.
type waiters struct {
	mu     sync.Mutex
	closed bool
	// The newest is kept apart, since most are answered before the next one comes.
	newestID messages.RequestID
	newest   waiter
	older    map[messages.RequestID]waiter
}

// add reports false after close.
func (ws *waiters) add(id messages.RequestID, w waiter) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.closed {
		return false
	}
	ws.fileNewest()
	ws.newestID, ws.newest = id, w
	return true
}

func (ws *waiters) fileNewest() {
	if ws.newest == nil {
		return
	}
	if ws.older == nil {
		ws.older = map[messages.RequestID]waiter{}
	}
	ws.older[ws.newestID], ws.newest = ws.newest, nil
}

// take removes a request's waiter, and returns it or nil.
func (ws *waiters) take(id messages.RequestID) (w waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.newest != nil && ws.newestID == id {
		w, ws.newest = ws.newest, nil
		return w
	}
	w = ws.older[id]
	delete(ws.older, id)
	return w
}

func (ws *waiters) all() []waiter {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.fileNewest()
	return ordered.Values(ws.older)
}

// close removes all waiters, and returns them.
func (ws *waiters) close() (all map[messages.RequestID]waiter, wasOpen bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.fileNewest()
	all, wasOpen = ws.older, !ws.closed
	ws.older, ws.closed = nil, true
	return all, wasOpen
}
