// Package logging keeps a slow log writer from holding up whoever logs.
package logging

import (
	"sync"
	"time"

	"github.com/rs/zerolog"
)

const (
	// maxQueued bounds the lines that wait for the writer. Further ones are
	// dropped, and a later line says how many.
	maxQueued = 1024
	// flushTimeout is how long Flush waits for the writer.
	flushTimeout = time.Second
)

// Log writes its lines in order, on a goroutine that it has only while any wait.
// Build an event as usual, and end it with Post in place of Msg. A Log is safe for
// concurrent use.
type Log struct {
	zerolog.Logger

	mu      sync.Mutex
	queue   []line
	dropped int
	written chan struct{} // closed when the goroutine ends; nil while there is none
}

type line struct {
	event *zerolog.Event
	text  string
}

// New returns a Log that writes to logger.
func New(logger zerolog.Logger) *Log { return &Log{Logger: logger} }

// Post has the event written with that text. It never blocks.
func (l *Log) Post(event *zerolog.Event, text string) {
	if !event.Enabled() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) >= maxQueued {
		l.dropped++
		return
	}
	l.queue = append(l.queue, line{event, text})
	if l.written == nil {
		l.written = make(chan struct{})
		go l.write()
	}
}

// Flush waits until all lines are written, for at most a second.
func (l *Log) Flush() {
	l.mu.Lock()
	written := l.written
	l.mu.Unlock()
	if written != nil {
		select {
		case <-written:
		case <-time.After(flushTimeout):
		}
	}
}

func (l *Log) write() {
	for {
		lines, dropped := l.take()
		if len(lines) == 0 {
			return
		}
		for _, line := range lines {
			line.write()
		}
		if dropped > 0 {
			line{l.Warn().Int("lines", dropped), "dropped log lines, because the log's writer is too slow"}.write()
		}
	}
}

func (l *Log) take() (lines []line, dropped int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines, dropped = l.queue, l.dropped
	if l.queue, l.dropped = nil, 0; len(lines) == 0 {
		close(l.written)
		l.written = nil
	}
	return lines, dropped
}

func (l line) write() {
	// A writer or hook that panics loses its line, and not the process. There is no
	// other log in which to say so.
	defer func() { _ = recover() }()
	l.event.Msg(l.text)
}
