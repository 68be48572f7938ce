package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/muster/muster"
)

// disk writes one rank's parts to Dir in the background, a checkpoint at a time. Its
// queries also work on a nil disk, which is always idle.
type disk struct {
	dir     dir
	owed    *write // of the newest checkpoint
	running *write
	err     error // of a write that has ended, until it is reported
}

// write is the parts of one checkpoint that fall to this rank.
type write struct {
	share
	gaps    gaps
	done    chan error
	written bool
}

// owe notes what start or flush is to write, in place of anything older.
func (d *disk) owe(s *share, parts []int, known gaps) {
	d.owed = &write{share: share{s.label, map[int][]byte{}}, gaps: known, done: make(chan error, 1)}
	for _, part := range parts {
		d.owed.parts[part] = s.parts[part]
	}
}

// forgive is for when nothing is left to write.
func (d *disk) forgive() { d.owed = nil }

// start begins to write what is owed, unless the disk is busy.
func (d *disk) start() {
	if w := d.owed; !d.busy() {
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
	if _, first := w.parts[0]; first {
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

func (d *disk) busy() bool {
	if d == nil || d.running == nil {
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

// failure returns that of a write, until reported is called.
func (d *disk) failure() error {
	if d == nil {
		return nil
	}
	d.busy()
	return d.err
}

func (d *disk) reported() { d.err = nil }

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
	if d.owed != nil && !d.owed.written {
		return cmp.Or(d.err, d.owed.to(d.dir))
	}
	return d.err
}
