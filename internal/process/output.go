package process

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"os/exec"
	"reflect"
	"sync"
	"time"
)

const (
	chunkBytes = 16 << 10

	// A descendant that left the process group may hold a pipe open. After the
	// exit, reading stops when the pipe has been emptied, or at this much silence
	// or data, the most a pipe holds.
	drainWait  = 250 * time.Millisecond
	drainBytes = 1 << 20
)

// output copies what a process writes. Package exec would do that too, but then
// its Wait could not tell the exit from the end of the output.
//
// Each stream has a reader and a writer. While the process runs they take turns,
// so a slow writer slows it. After the exit the reader empties the pipe at once, so
// that no writer keeps the last words from the exit's report.
type output struct {
	readEnds, childEnds []*os.File
	reading, writing    sync.WaitGroup
	exited              chan struct{}
	closes              bool
	tail                tail
}

// capture redirects cmd's streams. The output is usable even if that fails.
func capture(cmd *exec.Cmd, hooks Hooks) (*output, error) {
	o := &output{exited: make(chan struct{}), closes: hooks.CloseOutput}
	log := hooks.Log
	if log == nil {
		log = io.Discard
	}
	log = &lockedWriter{to: log}
	_, direct := cmd.Stdout.(*os.File)
	copyStdout := cmd.Stdout != nil && !direct
	// As in package exec, one writer for both streams gets one Write at a time.
	if copyStdout && reflect.ValueOf(cmd.Stdout).Comparable() && cmd.Stdout == cmd.Stderr {
		cmd.Stdout = &lockedWriter{to: cmd.Stdout}
		cmd.Stderr = cmd.Stdout
	}
	err := o.intercept(&cmd.Stderr, io.MultiWriter(&o.tail, log))
	if copyStdout {
		err = cmp.Or(err, o.intercept(&cmd.Stdout, log))
	}
	if err != nil {
		o.closeChildEnds()
	}
	return o, err
}

type lockedWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *lockedWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(data)
}

func (o *output) intercept(stream *io.Writer, log io.Writer) error {
	r, w, err := os.Pipe()
	if err != nil {
		o.finish(*stream)
		return err
	}
	o.readEnds, o.childEnds = append(o.readEnds, r), append(o.childEnds, w)
	to := *stream
	if to == nil {
		to = io.Discard
	}
	*stream = w

	chunks := make(chan []byte, drainBytes/chunkBytes+2) // room for all that follows the exit
	written := make(chan struct{}, 1)
	o.reading.Go(func() {
		defer close(chunks)
		o.read(r, func(chunk []byte) {
			_, _ = log.Write(chunk)
			chunks <- bytes.Clone(chunk)
			select {
			case <-written:
			case <-o.exited:
			}
		})
	})
	o.writing.Go(func() {
		defer o.finish(to)
		for chunk := range chunks {
			_, _ = to.Write(chunk) // the reading goes on, so the process never gets SIGPIPE
			select {
			case written <- struct{}{}:
			default:
			}
		}
	})
	return nil
}

func (o *output) finish(stream io.Writer) {
	if closer, ok := stream.(io.Closer); ok && o.closes {
		_ = closer.Close() // as with a write, the process has not failed for it
	}
}

func (o *output) read(from *os.File, take func(chunk []byte)) {
	defer func() { _ = from.Close() }()
	buf := make([]byte, chunkBytes)
	for left, late := drainBytes, false; left > 0; {
		select {
		case <-o.exited:
			late = true
			_ = from.SetReadDeadline(time.Now().Add(drainWait)) // Windows pipes have none
		default:
		}
		n, err := from.Read(buf)
		if late {
			left -= n
		}
		if n > 0 {
			take(buf[:n])
		}
		if (late && n < len(buf)) || (err != nil && !os.IsTimeout(err)) {
			return
		}
	}
}

func (o *output) closeChildEnds() {
	for _, w := range o.childEnds {
		_ = w.Close() // nothing was written through this copy
	}
}

// drain is for after the exit. Its channels are closed when the rest of the output
// has been read, and when it has been written.
func (o *output) drain() (read, written chan struct{}) {
	close(o.exited)
	for _, r := range o.readEnds {
		_ = r.SetReadDeadline(time.Now().Add(drainWait)) // fails if the reading is done
	}
	read, written = make(chan struct{}), make(chan struct{})
	go func() {
		o.reading.Wait()
		close(read)
		o.writing.Wait()
		close(written)
	}()
	return read, written
}
