package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

func makeLogDir(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	probe, err := os.CreateTemp(dir, ".muster")
	if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// logFile keeps the bytes of one process's two streams, if there is a log
// directory. Its first error is reported and ends the log, but not the rank.
type logFile struct {
	dir     string
	attempt int
	open    func() *os.File // nil if there is no file
	report  func(error)

	mu    sync.Mutex
	named bool // after a seat
	ended bool
}

func logName(rank, attempt int, ending string) string {
	return fmt.Sprintf("rank-%d.attempt-%d.%s", rank, attempt, ending)
}

func newLogFile(dir string, seat supervisor.Seat, out *console) *logFile {
	log := &logFile{dir: dir, attempt: seat.Attempt, named: seat.Rank != messages.AnyRank, report: func(err error) { out.say("--log-dir: " + err.Error()) }}
	name := logName(seat.Rank, seat.Attempt, "log")
	if !log.named { // hosts may share the directory
		name = fmt.Sprintf("slot-%d.%.8s.log", seat.Slot, strings.ToLower(filepath.Base(seat.StartID)))
	}
	log.open = sync.OnceValue(func() *os.File {
		if dir == "" {
			return nil
		}
		file, err := createKeepingOld(filepath.Join(dir, name))
		if err != nil {
			log.report(err)
		}
		return file
	})
	return log
}

// nameAfter renames the log of a pool's member after the first seat that it holds.
func (l *logFile) nameAfter(seat int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	file := l.open()
	if file == nil || l.named {
		return
	}
	l.named = true
	placeholder, err := createKeepingOld(filepath.Join(l.dir, logName(seat, l.attempt, "log")))
	if err == nil {
		err = errors.Join(placeholder.Close(), os.Rename(file.Name(), placeholder.Name()))
	}
	if err != nil {
		l.report(err)
	}
}

// saveStacks keeps those of an evicted rank, if there are any and a log directory.
func (h *host) saveStacks(s stacks) {
	if h.opts.LogDir == "" || len(s.Text) == 0 {
		return
	}
	file, err := createKeepingOld(filepath.Join(h.opts.LogDir, logName(s.Rank, s.Attempt, "stacks")))
	if err == nil {
		_, err = file.Write(s.Text)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		h.console.say("--log-dir: " + err.Error())
	} else {
		h.console.say(fmt.Sprintf("the stacks of rank %d are in %s", s.Rank, file.Name()))
	}
}

// createKeepingOld creates a file. One that has the name already becomes path.1,
// or the first of path.2, path.3 and so on that is free.
func createKeepingOld(path string) (*os.File, error) {
	create := func(path string) (*os.File, error) {
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	}
	// Each turn passes one more name that is taken, so the directory bounds the loop.
	for n := 1; ; n++ {
		if file, err := create(path); !errors.Is(err, fs.ErrExist) {
			return file, err
		}
		// A rename would overwrite what another job has just put there.
		placeholder, err := create(fmt.Sprintf("%s.%d", path, n))
		if err == nil {
			if err = errors.Join(placeholder.Close(), os.Rename(path, placeholder.Name())); err != nil {
				_ = os.Remove(placeholder.Name()) // it is empty
				if !errors.Is(err, fs.ErrNotExist) {
					return nil, err
				}
			}
		} else if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
}

func (l *logFile) Write(data []byte) (int, error) {
	l.use(func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
	return len(data), nil
}

func (l *logFile) close() {
	if file := l.open(); file != nil {
		err := file.Close()
		l.use(func(*os.File) error { return err })
	}
}

func (l *logFile) use(do func(*os.File) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if file := l.open(); file != nil && !l.ended {
		if err := do(file); err != nil {
			l.ended = true
			l.report(err)
		}
	}
}
