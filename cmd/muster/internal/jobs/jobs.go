// Package jobs keeps the list of the user's running jobs on this machine: a file
// for each, in a directory under os.TempDir that only the user can read.
package jobs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

const (
	prefix   = "job-"
	maxEntry = 64 << 10
	// An entry is empty until it is locked, so an empty one may be about to live.
	lockWait = time.Minute
)

// Job is one running job.
type Job struct {
	ID messages.ID `json:"-"`
	// PID is the launcher's.
	PID int
	// Command is the program and its arguments, as one line that is safe to print.
	Command string
	Size    int
	Started time.Time
	// Processes are those that the launcher runs.
	Processes []Process `json:"-"`
}

type entry struct {
	Job
	Token string
}

// Dir returns the directory of the list.
func Dir() string { return filepath.Join(os.TempDir(), fmt.Sprintf("muster-%d", os.Getuid())) }

// Listing is the entry of a job of this process.
type Listing struct {
	file    *os.File
	mu      sync.Mutex
	removed bool
}

// Remove takes the job off the list. If that fails, List does once this process ends.
func (l *Listing) Remove() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removed = true
	removeProcesses(l.file.Name())
	_ = l.file.Close()
	_ = os.Remove(l.file.Name())
}

// Register lists a job of this process until it is removed or the process dies.
func Register(id messages.ID, size int, command []string) (*Listing, error) {
	if err := os.Mkdir(Dir(), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := checkDir(); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(Dir(), prefix)
	if err != nil {
		return nil, err
	}
	listing := &Listing{file: file}
	job := Job{PID: os.Getpid(), Command: fault.Text(strings.Join(command, " ")), Size: size, Started: time.Now()}
	if err = hold(file); err == nil {
		err = json.NewEncoder(file).Encode(entry{job, id.Token()})
	}
	if err != nil {
		listing.Remove()
		return nil, err
	}
	return listing, nil
}

// List returns the running jobs, oldest first, and deletes the entries of
// launchers that have died.
func List() ([]Job, error) {
	if err := checkDir(); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	files, err := os.ReadDir(Dir())
	if err != nil {
		return nil, err
	}
	var jobs []Job
	for _, file := range files {
		if file.Type().IsRegular() && strings.HasPrefix(file.Name(), prefix) {
			if job, live := read(filepath.Join(Dir(), file.Name())); live {
				jobs = append(jobs, job)
			}
		}
	}
	slices.SortFunc(jobs, func(a, b Job) int { return cmp.Or(a.Started.Compare(b.Started), a.PID-b.PID) })
	return jobs, nil
}

func read(path string) (job Job, live bool) {
	info, err := os.Stat(path)
	if err != nil || (info.Size() == 0 && time.Since(info.ModTime()) < lockWait) || !heldElseRemove(path) {
		return Job{}, false
	}
	file, err := os.Open(path)
	if err != nil {
		return Job{}, false
	}
	defer func() { _ = file.Close() }()
	var e entry
	if err := json.NewDecoder(io.LimitReader(file, maxEntry)).Decode(&e); err != nil {
		return Job{}, false
	}
	e.Processes = readProcesses(path)
	e.ID, err = messages.ParseID(e.Token)
	return e.Job, err == nil
}

// checkDir refuses a directory that another user could have prepared or can read.
func checkDir() error {
	info, err := os.Lstat(Dir())
	if err != nil {
		return err
	}
	if !info.IsDir() || !private(info) {
		return fmt.Errorf("%s is not a directory of this user alone (mode 0700)", Dir())
	}
	return nil
}
