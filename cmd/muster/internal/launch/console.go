package launch

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/fault"
)

const (
	// maxQueued bounds the launcher's own messages that wait for stderr's reader.
	maxQueued = 1024
	// readerWait is how long a failed job waits for a reader that takes nothing.
	readerWait = 5 * time.Second
)

// console is the launcher's output. It ignores errors: a job does not fail because
// its reader has left. Only the ranks ever wait for a slow reader.
type console struct {
	stdout, stderr io.Writer
	out, err       *outlet // the same one if both streams lead to one file
	own            chan []byte
}

// outlet keeps the writes to one file whole, and counts what is yet to come.
type outlet struct {
	mu      sync.Mutex
	writes  atomic.Uint64
	writers atomic.Int64 // processes and queued messages
	idle    bell
}

func newConsole(stdout, stderr io.Writer) *console {
	c := &console{stdout: stdout, stderr: stderr, err: &outlet{idle: newBell()}, own: make(chan []byte, maxQueued)}
	if c.out = c.err; !sameFile(stdout, stderr) {
		c.out = &outlet{idle: newBell()}
	}
	go func() {
		for message := range c.own {
			c.err.write(stderr, message)
			c.err.release()
		}
	}()
	return c
}

func sameFile(a, b io.Writer) bool {
	stat := func(w io.Writer) (info os.FileInfo) {
		if file, ok := w.(*os.File); ok {
			info, _ = file.Stat() // nil is the same as nothing
		}
		return info
	}
	return os.SameFile(stat(a), stat(b))
}

func (o *outlet) write(to io.Writer, data []byte) {
	if len(data) > 0 {
		o.mu.Lock()
		defer o.mu.Unlock()
		_, _ = to.Write(data)
		o.writes.Add(1)
	}
}

func (o *outlet) hold() { o.writers.Add(1) }

func (o *outlet) release() {
	if o.writers.Add(-1) == 0 {
		o.idle.ring()
	}
}

// flush reports whether all has been written. It gives up when the reader has taken
// nothing for readerWait, or after that long in any case once ctx has ended.
func (o *outlet) flush(ctx context.Context) bool {
	for o.writers.Load() > 0 {
		before := o.writes.Load()
		select {
		case <-o.idle:
		case <-time.After(readerWait):
			if o.writes.Load() == before || ctx.Err() != nil {
				return false
			}
		}
	}
	return true
}

// Write takes the launcher's own log, and never blocks.
func (c *console) Write(message []byte) (int, error) {
	c.err.hold()
	select {
	case c.own <- bytes.Clone(message):
	default:
		c.err.release()
	}
	return len(message), nil
}

// say prints the launcher's own lines. The time comes last, since scripts look for lines
// that begin with "muster: " and their text.
func (c *console) say(lines ...string) {
	if len(lines) > 0 {
		_, _ = c.Write(appendOwn(nil, timeSuffix(), lines...))
	}
}

// sayVerdict gives the time a line of its own, since scripts match a verdict's lines whole.
func (c *console) sayVerdict(lines []string) {
	if len(lines) > 0 {
		_, _ = c.Write(appendOwn(appendOwn(nil, timeSuffix(), "exiting"), "", lines...))
	}
}

func timeSuffix() string { return " [" + time.Now().Format(time.RFC3339) + "]" }

func appendOwn(out []byte, suffix string, lines ...string) []byte {
	for _, line := range lines {
		out = fmt.Appendf(out, "muster: %s%s\n", fault.Text(line), suffix)
	}
	return out
}

// conclude prints the verdict after the ranks' stderr, waits for the readers, and
// returns the exit code. A job that has succeeded waits until they have it all or
// ctx ends, like any program in a pipeline: 0 must not hide a loss.
func (c *console) conclude(ctx context.Context, end outcome) int {
	flush := func(o *outlet) bool {
		for warned := false; !o.flush(ctx); warned = true {
			switch {
			case end.Code != 0:
				return false
			case ctx.Err() != nil:
				end.Code = cancelled(context.Cause(ctx)).Code
				return false
			case !warned && o != c.err:
				c.say("the job has finished; waiting for its stdout to be read")
			}
		}
		return true
	}
	heard := flush(c.err)
	c.sayVerdict(end.Lines)
	if c.out != c.err && !flush(c.out) {
		c.say("stdout is not being read, so the rest of it is dropped")
	}
	if heard {
		flush(c.err)
	}
	return end.Code
}

// streams returns the stdout and stderr of a rank's process. Close both.
func (c *console) streams(raw bool) (stdout, stderr *stream) {
	open := func(o *outlet, to io.Writer) *stream {
		o.hold()
		return &stream{outlet: o, to: to, raw: raw}
	}
	return open(c.out, c.stdout), open(c.err, c.stderr)
}
