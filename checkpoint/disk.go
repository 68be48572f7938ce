package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/muster/muster"
)

// disk writes one rank's parts to Dir in the background, a checkpoint at a time. Without a
// Dir it queues nothing, and so is always idle.
type disk struct {
	dir     dir
	queued  *write // of the newest checkpoint; it stays here after it has started
	running *write
	err     error // of a write that has ended, until a Save has reported it
}

// write is the parts of one checkpoint that fall to this rank.
type write struct {
	share
	gaps    gaps
	done    chan error
	written bool
}

// queue notes what start or flush is to write, in place of anything older.
func (d *disk) queue(s *share, parts []int, passed gaps) {
	if d.dir == "" {
		return
	}
	d.queued = &write{share: share{s.label, map[int][]byte{}}, gaps: passed, done: make(chan error, 1)}
	for _, part := range parts {
		d.queued.parts[part] = s.parts[part]
	}
}

// start begins to write what is queued, unless the disk is busy.
func (d *disk) start() {
	if w := d.queued; w != nil && !d.busy() {
		d.running = w
		go func() { w.done <- w.to(d.dir) }()
	}
}

func (w *write) to(d dir) error {
	for part, data := range w.parts {
		err := d.write(w.label, part, data)
		if errors.Is(err, fs.ErrNotExist) {
			// A rank that was frozen in the middle of a write may find it tidied away.
			if l, _ := d.list(); l != nil && l.highest() > w.Name.Seq {
				return nil
			}
		}
		if err != nil {
			return fmt.Errorf("writing step %d: %w", w.Step, err)
		}
	}
	if _, tidies := w.parts[0]; tidies { // one rank is enough
		if err := d.tidy(w.gaps); err != nil {
			return fmt.Errorf("removing old checkpoints: %w", err)
		}
	}
	return nil
}

func (d *disk) ended(err error) {
	d.running.written = err == nil
	d.running, d.err = nil, cmp.Or(d.err, err)
}

// busy reports whether a write runs, and takes in the result of one that has ended.
func (d *disk) busy() bool {
	if d.running == nil {
		return false
	}
	select {
	case err := <-d.running.done:
		d.ended(err)
		return false
	default:
		return true
	}
}

// reads reports whether the buffer of a part is in use.
func (d *disk) reads(n name, part int) bool {
	return d.busy() && d.running.Name == n && d.running.parts[part] != nil
}

// failure returns d.err, after taking in a write that has just ended.
func (d *disk) failure() error {
	d.busy()
	return d.err
}

// wait returns nil when the disk is idle.
func (d *disk) wait(ctx context.Context, g *muster.Group) error {
	if !d.busy() {
		return nil
	}
	select {
	case err := <-d.running.done:
		d.ended(err)
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-g.Done():
		return g.Err()
	}
}

// flush finishes the running write, and then the last if that was skipped or has failed.
func (d *disk) flush() error {
	if d.running != nil {
		d.ended(<-d.running.done)
	}
	if d.queued != nil && !d.queued.written {
		return cmp.Or(d.err, d.queued.to(d.dir))
	}
	return d.err
}

// await returns the result of a disk operation, or leaves it behind when the call has
// to end: a file system can hang.
func await[T any](ctx context.Context, g *muster.Group, operation func() (T, error)) (none T, _ error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = operation()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	case <-g.Done():
		return none, g.Err()
	}
}
