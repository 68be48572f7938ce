package mesh

import (
	"errors"
	"net"
	"slices"

	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/wire"
)

func (o *outbox) start(conn net.Conn) {
	o.mu.Lock()
	o.conn, o.raw, o.write = conn, rawOf(conn), writeFuncOf(conn)
	o.direct = func(fd uintptr) { o.writeSome(fd) }
	o.kick(false)
}

func (o *outbox) stop() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.discard()
}

// discard drops the queue for good. It leaves the link's end to the reader,
// which may still have the peer's last frames to deliver.
func (o *outbox) discard() {
	o.ring.close()
	o.stopped, o.ring = true, nil
	for _, it := range append(slices.Concat(o.queued[:]...), o.current) {
		if it != nil && it.stream != 0 {
			o.dropped = append(o.dropped, it.stream)
		}
	}
	o.queued, o.head, o.chunk, o.current = [lanes][]*item{}, nil, nil, nil
	o.load()
}

// flushed returns a channel that is closed when the queue is next empty.
func (o *outbox) flushed() <-chan struct{} {
	empty := make(chan struct{})
	o.mu.Lock()
	o.empty = empty
	if o.conn == nil {
		o.load() // closes it, unless frames wait for the connection
	}
	o.kick(false)
	return empty
}

// kick gets the queue written: by the caller as far as the socket has room, unless
// later is set, and otherwise by a goroutine. It releases o.mu, which the caller holds.
func (o *outbox) kick(later bool) {
	if o.conn != nil && !o.writing && (later || o.load()) {
		if !later {
			o.writeNow()
		}
		if later && !o.stopped || o.load() {
			o.writing = true
			o.link.endpoint.draining.Add(1)
			o.link.endpoint.running.Go(o.drain)
		}
	}
	o.unlock()
}

// writeNow writes what the socket has room for, if it can do so without waiting.
func (o *outbox) writeNow() {
	if o.raw != nil && o.raw.Control(o.direct) != nil {
		o.discard()
	}
}

// unlock releases o.mu, and only then reports finished streams, since delivering
// an event may run an actor that sends.
func (o *outbox) unlock() {
	sent := o.sent
	o.sent = nil
	o.mu.Unlock()
	for _, s := range sent {
		s.Port.deliver(s)
	}
}

// load makes sure that head or chunk has the next bytes, if there are any.
func (o *outbox) load() bool {
	if len(o.head)+len(o.chunk) > 0 {
		return true
	}
	if it := o.current; it != nil && len(it.rest) == 0 {
		pool.Put(it.batch)
		if it.port != nil {
			o.sent = append(o.sent, &Sent{it.port, o.link, it.stream})
		}
	}
	o.current, o.chunk = nil, nil
	for lane, queue := range o.queued {
		if len(queue) == 0 {
			continue
		}
		it := queue[0]
		queue[0] = nil
		o.queued[lane] = queue[1:]
		if o.head, o.current = it.batch, it; it.stream != 0 {
			o.loadChunk(it, Lane(lane))
		} else if it.opensRing {
			o.ring.open, o.ring.origin = true, o.written
		}
		return true
	}
	if o.empty != nil {
		close(o.empty)
		o.empty = nil
	}
	return false
}

func (o *outbox) loadChunk(it *item, lane Lane) {
	frame := it.first
	if frame == nil {
		frame = &wire.Frame{Stream: it.stream}
	}
	size := min(len(it.rest), chunkSize)
	o.scratch = appendHeader(o.scratch[:0], frame, size)
	o.head, o.chunk = o.scratch, it.rest[:size]
	it.first, it.rest = nil, it.rest[size:]
	if len(it.rest) > 0 {
		o.queued[lane] = append(o.queued[lane], it)
	}
}

// writeSome writes a few chunks at most, so that the lock is soon free again.
// It reports whether the socket has room for more.
func (o *outbox) writeSome(fd uintptr) bool {
	for range 4 {
		if !o.load() {
			break
		}
		n, err := o.write(fd, o.head, o.chunk)
		if errors.Is(err, errWouldBlock) {
			return false
		}
		if err != nil {
			o.discard()
			break
		}
		o.wrote.Store(true)
		if o.written += uint64(n); o.ring.isOpen() {
			o.ring.shared.sent.Store(o.written - o.ring.origin)
		}
		fromHead := min(n, len(o.head))
		o.head, o.chunk = o.head[fromHead:], o.chunk[n-fromHead:]
	}
	return true
}

func (o *outbox) drain() {
	defer o.link.endpoint.draining.Add(-1)
	whenReady := func(fd uintptr) bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return o.writeSome(fd) || len(o.sent) > 0
	}
	for more := true; more; {
		var err error
		if o.raw != nil {
			err = o.raw.Write(whenReady)
		} else {
			err = o.writeCopy()
		}
		o.mu.Lock()
		if err != nil {
			o.discard()
		}
		more = o.load()
		o.writing = more
		o.unlock()
	}
}

// writeCopy serves a Transport's connection, whose Write may block. It writes a
// copy, so that Withdraw can still give a borrowed payload back at once.
func (o *outbox) writeCopy() error {
	o.mu.Lock()
	own := pool.Get(len(o.head) + len(o.chunk))
	defer pool.Put(own)
	copy(own[copy(own, o.head):], o.chunk)
	o.head, o.chunk = nil, nil
	o.written += uint64(len(own))
	o.mu.Unlock()
	_, err := o.conn.Write(own)
	o.wrote.Store(true)
	return err
}
