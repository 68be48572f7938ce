package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/muster/muster/actors/supervisor"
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
	open   func() *os.File // nil if there is no file
	report func(error)

	mu    sync.Mutex
	ended bool
}

func newLogFile(dir string, seat supervisor.Seat, out *console) *logFile {
	log := &logFile{report: func(err error) { out.say("--log-dir: " + err.Error()) }}
	log.open = sync.OnceValue(func() *os.File {
		if dir == "" {
			return nil
		}
		file, err := createKeepingOld(filepath.Join(dir, fmt.Sprintf("rank-%d.attempt-%d.log", seat.Rank, seat.Attempt)))
		if err != nil {
			log.report(err)
		}
		return file
	})
	return log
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
