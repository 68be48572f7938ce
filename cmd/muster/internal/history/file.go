package history

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// FileName is the history's name in a log directory.
const FileName = "events.jsonl"

const (
	// maxQueued bounds the events that wait for the disk.
	maxQueued = 16384
	// lookBack is how much of the file's end is searched for events that are there already.
	lookBack = 4 << 20
	// maxSeen bounds the IDs that are remembered from it.
	maxSeen = 1 << 17

	// lockWait is how long another writer may keep the file, since it may be frozen.
	lockWait  = time.Second
	lockRetry = 5 * time.Millisecond
	// retryGap is the time between two tries at a disk that fails.
	retryGap = time.Second
	// closeWait is how long Close waits for the disk.
	closeWait = 5 * time.Second
)

// File appends events to a history, in the background. Launchers may share one: each
// leaves out what another has written.
type File struct {
	path          string
	report        func(error)
	woken         chan struct{}
	closing, done chan struct{}

	mu      sync.Mutex
	queue   []Event
	dropped int

	// These belong to the goroutine that writes.
	offset int64           // how far it has read
	torn   bool            // the file ends within a line
	seen   map[string]bool // IDs in the file
}

// Open creates the history in dir, unless it exists. Report is told when writing begins
// to fail, and at the end what is lost.
func Open(dir string, report func(error)) (*File, error) {
	f := &File{
		path: filepath.Join(dir, FileName), report: report, seen: map[string]bool{},
		woken: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
	}
	file, err := f.open()
	if err == nil {
		err = file.Close()
	}
	if err != nil {
		return nil, err
	}
	go f.run()
	return f, nil
}

func (f *File) open() (*os.File, error) {
	return os.OpenFile(f.path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o666)
}

// Append never blocks. A full queue still takes a launcher's last event.
func (f *File) Append(e Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	room := maxQueued
	if e.Kind == Verdict || e.Kind == Leave {
		room++
	}
	if len(f.queue) >= room {
		f.dropped++
		return
	}
	f.queue = append(f.queue, e)
	select {
	case f.woken <- struct{}{}:
	default:
	}
}

// Close writes what is queued, if the disk takes it within closeWait.
func (f *File) Close() {
	close(f.closing)
	select {
	case <-f.done:
	case <-time.After(closeWait):
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if lost := len(f.queue) + f.dropped; lost > 0 {
		f.report(fmt.Errorf("%s lacks %d events, which its disk has not taken", f.path, lost))
	}
}

func (f *File) run() {
	defer close(f.done)
	var retry <-chan time.Time // nil while the disk works
	for last := false; !last; {
		woken := f.woken
		if retry != nil {
			woken = nil
		}
		select {
		case <-woken:
		case <-retry:
		case <-f.closing:
			last = true
		}
		err := f.flush()
		if err != nil && retry == nil {
			f.report(err)
		}
		if retry = nil; err != nil {
			retry = time.After(retryGap)
		}
	}
}

// flush empties the queue, or else leaves it for another try.
func (f *File) flush() error {
	f.mu.Lock()
	batch, dropped := slices.Clone(f.queue), f.dropped
	f.mu.Unlock()
	queued := len(batch)
	if dropped > 0 {
		text := fmt.Sprintf("%d events are missing here, because the disk was full or slow", dropped)
		batch = append(batch, Event{Version: Version, Time: Time{time.Now()}, Kind: Notice, Text: text, ID: NewName()})
	}
	if len(batch) == 0 {
		return nil
	}
	// Opening it each time lets the file be rotated, and has NFS show the others' writes.
	file, err := f.open()
	if err != nil {
		return err
	}
	if err := errors.Join(f.write(file, batch), file.Close()); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queue, f.dropped = slices.Delete(f.queue, 0, queued), f.dropped-dropped
	return nil
}

// write appends those of the events that the file lacks. It leaves the file locked.
func (f *File) write(file *os.File, batch []Event) error {
	for deadline := time.Now().Add(lockWait); ; time.Sleep(lockRetry) {
		locked, busy := tryLock(file)
		if err := f.catchUp(file); err != nil {
			return err
		}
		if batch = slices.DeleteFunc(batch, func(e Event) bool { return f.seen[e.ID] }); len(batch) == 0 {
			return nil
		}
		if !busy || time.Now().After(deadline) {
			return f.appendLines(file, batch, locked)
		}
	}
}

func (f *File) appendLines(file *os.File, batch []Event, locked bool) error {
	var text bytes.Buffer
	if f.torn {
		text.WriteByte('\n')
	}
	lines := json.NewEncoder(&text)
	lines.SetEscapeHTML(false)
	for _, e := range batch {
		if err := lines.Encode(e); err != nil {
			return err
		}
	}
	n, err := file.Write(text.Bytes())
	if part := n - (bytes.LastIndexByte(text.Bytes()[:n], '\n') + 1); part > 0 && locked {
		// The disk has filled up within a line. If this fails too, the next write ends that line.
		if end, err := file.Seek(0, io.SeekCurrent); err == nil {
			_ = file.Truncate(end - int64(part))
		}
	}
	return err
}

// catchUp reads the whole lines that any writer has added.
func (f *File) catchUp(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() < f.offset || len(f.seen) > maxSeen {
		f.offset = 0
		clear(f.seen)
	}
	f.offset = max(f.offset, info.Size()-lookBack)
	for lines := bufio.NewReader(io.NewSectionReader(file, f.offset, info.Size()-f.offset)); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			f.torn = len(line) > 0
			return nil
		} else if err != nil {
			return err
		}
		f.offset += int64(len(line))
		f.seen[idOf(line)] = true
	}
}

// idOf returns the ID at the end of a line, or "" if that is torn. No text can pass for
// one, since JSON escapes the quotes within a string.
func idOf(line []byte) string {
	const key = `,"id":"`
	line, whole := bytes.CutSuffix(bytes.TrimSpace(line), []byte(`"}`))
	if at := bytes.LastIndex(line, []byte(key)); whole && at >= 0 {
		return string(line[at+len(key):])
	}
	return ""
}
