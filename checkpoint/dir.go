package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// keptWhole is how many whole checkpoints stay in Dir. The second is there for when the
// newest turns out to be damaged.
const keptWhole = 2

// dir is Config.Dir. It has a directory for each checkpoint, with a file for each part.
// A checkpoint is whole when all those files are, so no rank waits for another.
type dir string

func (d dir) pathOf(n name) string { return filepath.Join(string(d), n.directory()) }

func (d dir) fileOf(l label, part int) string {
	return filepath.Join(d.pathOf(l.Name), fmt.Sprintf(partName, part, l.Parts))
}

// read returns one part of a checkpoint, whose step it ignores.
func (d dir) read(l label, part int) (*share, error) {
	path := d.fileOf(l, part)
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q %w", path, damage("is missing"))
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // it was only read
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	found, number, data, err := decodePart(f, info.Size())
	if err == nil && (found.Name != l.Name || found.Parts != l.Parts || number != part) {
		err = damage(fmt.Sprintf("is misplaced: it is part %d of %s", number, found.Name.directory()))
	}
	if err != nil {
		return nil, fmt.Errorf("%q %w", path, err)
	}
	return &share{found, map[int][]byte{part: data}}, nil
}

// write stores one part, unless it is there already. It appears whole or not at all.
func (d dir) write(l label, part int, data []byte) error {
	path := d.fileOf(l, part)
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := makeDirectory(filepath.Dir(path)); err != nil {
		return err
	}
	f, err := os.OpenFile(fmt.Sprintf("%s.%016x.tmp", path, rand.Uint64()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if err = syncAndClose(f, encodePart(f, l, part, data)); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name()) // if it stays, it goes with its checkpoint
		return err
	}
	return syncDirectory(filepath.Dir(path))
}

// mark records a gap. The file's name is what counts, and its text is for people.
func (d dir) mark(g gap, flaws []string) error {
	if err := makeDirectory(string(d)); err != nil {
		return err
	}
	f, err := os.OpenFile(filepath.Join(string(d), g.file()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	lines := slices.Concat([]string{"A Restore has passed over the checkpoints with these numbers."}, flaws)
	_, err = fmt.Fprintln(f, strings.Join(lines, "\n"))
	_ = syncAndClose(f, err) // a disk with no room for the text need not fail a Restore
	return syncDirectory(string(d))
}

// tidy removes what is older than the whole checkpoints that stay, and marks the gaps
// that Dir lacks.
func (d dir) tidy(passed gaps) error {
	l, err := d.list()
	if err != nil {
		return err
	}
	marked := gaps{}.with(l.gaps...)
	passed = marked.with(passed...)
	var oldest uint64 // the first to stay
	whole := 0
	for _, c := range slices.Backward(l.checkpoints) {
		switch {
		case whole >= keptWhole:
			err = cmp.Or(err, d.remove(c))
		case passed.has(c.Name.Seq):
			if !marked.has(c.Name.Seq) {
				err = cmp.Or(err, d.mark(gap{c.Name.Seq, c.Name.Seq}, nil))
			}
		case c.seemsWhole():
			if whole++; whole == keptWhole {
				oldest = c.Name.Seq
			}
		}
	}
	for _, g := range l.gaps {
		if err == nil && g.Last < oldest {
			err = removeFile(filepath.Join(string(d), g.file()))
		}
	}
	return err
}

func (d dir) remove(c stored) error {
	if info, err := os.Lstat(d.pathOf(c.Name)); err != nil || !info.IsDir() {
		return nil // it has gone, or is somebody's link to files that they keep elsewhere
	}
	for _, file := range c.files {
		if err := removeFile(filepath.Join(d.pathOf(c.Name), file)); err != nil {
			return err
		}
	}
	_ = os.Remove(d.pathOf(c.Name)) // it stays if somebody else's files are in it
	return nil
}

// removeFile allows for another rank that tidies at the same time.
func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// makeDirectory is os.MkdirAll, with the new entries synced.
func makeDirectory(path string) error {
	parent := filepath.Dir(path)
	err := os.Mkdir(path, 0o777)
	if errors.Is(err, fs.ErrNotExist) && parent != path {
		if err = makeDirectory(parent); err == nil {
			err = os.Mkdir(path, 0o777)
		}
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return syncDirectory(parent)
}

func syncDirectory(path string) error {
	if runtime.GOOS == "windows" { // which cannot sync what was opened for reading
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return syncAndClose(f, nil)
}

// syncAndClose finishes a file after the writing has ended with err.
func syncAndClose(f *os.File, err error) error {
	if err == nil {
		err = f.Sync()
	}
	return cmp.Or(err, f.Close())
}
