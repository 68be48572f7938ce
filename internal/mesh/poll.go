package mesh

import (
	"errors"
	"io"
)

// These are a reader's methods for a [Poller]. The link's goroutine stays parked on the
// socket meanwhile. So a poller delivers every whole frame that it has read, and leaves
// only what further bytes on the socket will wake that goroutine for.

// takeOver reports whether the caller may poll. It then has to call handBack.
func (r *reader) takeOver() bool {
	if !r.mu.TryLock() {
		return false
	}
	if r.ring.isOpen() {
		r.ring.shared.polling.Store(1)
	} else if r.ended == nil {
		r.offerRing()
	}
	return true
}

func (r *reader) handBack() {
	if r.ring.isOpen() {
		r.ring.shared.polling.Store(0)
		r.deliverWhole() // the writer may not have seen that
	}
	if r.releaseIfEmpty(); r.ended != nil {
		r.link.cancel(r.ended) // which wakes the link's goroutine
	} else {
		r.rouseIfPending()
	}
	r.mu.Unlock()
}

// poll delivers what has come, and reports whether a poller can go on.
func (r *reader) poll() bool {
	if !r.canPoll() {
		return false
	}
	var err error
	if !r.ring.isOpen() || r.ring.shared.sent.Load() > r.received-r.ring.origin {
		if err = r.raw.Control(r.onPoll); err == nil {
			err = r.err
		}
	}
	r.deliverWhole()
	r.endOfInput(err)
	return r.canPoll()
}

// canPoll is false at a frame that the buffer cannot hold, since nobody may wait for its rest here.
func (r *reader) canPoll() bool {
	return r.ended == nil && (len(r.waiting) < prefixSize || frameSize(r.waiting) <= readBuffer)
}

// readNow reads what the socket has. Unlike tryRead it runs also when nothing has come,
// so it notes only afterwards that the peer was heard: see hasHeard.
func (r *reader) readNow(fd uintptr) {
	r.link.in.mu.Lock()
	defer r.link.in.mu.Unlock()
	n, err := r.read(fd, r.room())
	switch r.err = nil; {
	case n > 0:
		r.extend(n)
		r.link.heard.Store(true)
	case err == nil:
		r.err = io.EOF
	case !errors.Is(err, errWouldBlock):
		r.err = err
	}
}

// deliverWhole delivers the frames that need no further read.
func (r *reader) deliverWhole() {
	for r.ended == nil {
		r.end(r.deliverRecords())
		if r.ended != nil || len(r.waiting) < prefixSize || frameSize(r.waiting) > uint64(len(r.waiting)) {
			return
		}
		r.end(r.deliverNext())
	}
}
