// Package uplink connects launchers with a root that runs by itself, on the one port
// that the job's ranks use too.
package uplink

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/netio"
)

// maxMessage bounds one message, which may hold a rank's goroutine stacks.
const maxMessage = 64 << 20

// Link carries messages as lines of JSON. An empty line is a heartbeat. One goroutine
// may send while another receives.
type Link struct {
	conn    *netio.Conn
	timeout time.Duration
	lines   *bufio.Scanner
	heard   atomic.Pointer[time.Time]
	writing sync.Mutex
	closed  chan struct{}
	closing sync.Once
}

// newLink returns a link on which both ends give up after the same silence.
func newLink(conn *netio.Conn, timeout time.Duration) *Link {
	l := &Link{conn: conn, timeout: max(timeout, limits.MinFailureTimeout), closed: make(chan struct{})}
	l.heard.Store(new(time.Now()))
	l.lines = bufio.NewScanner(reader{l})
	l.lines.Buffer(nil, maxMessage)
	go l.beat()
	return l
}

func (l *Link) beat() {
	ticker := time.NewTicker(limits.HeartbeatInterval(l.timeout))
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = l.write(nil) // Receive meets any failure
		case <-l.closed:
			return
		}
	}
}

type reader struct{ *Link }

// Read also fails if this process has stood still for the timeout. The peer has then
// given up, and what it sent before is out of date.
func (r reader) Read(data []byte) (int, error) {
	deadline := r.Heard().Add(r.timeout)
	_ = r.conn.SetReadDeadline(deadline) // the read meets any failure
	n, err := r.conn.Read(data)
	now := time.Now()
	if errors.Is(err, os.ErrDeadlineExceeded) || now.After(deadline) {
		return 0, fmt.Errorf("silent for %v", r.timeout)
	}
	if n > 0 {
		r.heard.Store(&now)
	}
	return n, err
}

// Heard returns when the peer was last heard from.
func (l *Link) Heard() time.Time { return *l.heard.Load() }

// Send writes a message. It blocks while the peer does not read, until Close.
func (l *Link) Send(message any) error {
	line, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return l.write(line)
}

func (l *Link) write(line []byte) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	_, err := l.conn.Write(append(line, '\n'))
	return err
}

// Receive reads the next message. Any error is final.
func (l *Link) Receive(message any) error {
	for l.lines.Scan() {
		if err := l.lines.Err(); err != nil { // the line was cut short
			return err
		}
		if len(l.lines.Bytes()) > 0 {
			return json.Unmarshal(l.lines.Bytes(), message)
		}
	}
	if err := l.lines.Err(); err != nil {
		return err
	}
	return io.EOF
}

// Close may be called twice.
func (l *Link) Close() {
	l.closing.Do(func() {
		close(l.closed)
		_ = l.conn.Close() // each side says all again on its next link
	})
}
