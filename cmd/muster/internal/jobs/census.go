package jobs

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/muster/muster/internal/fault"
)

// Census is what launchers know of a job, whether or not its program uses muster.
type Census struct {
	// Launchers is empty unless they meet at a root with --nodes.
	Launchers []Launcher `json:"launchers,omitempty"`
	Processes []Process  `json:"processes,omitempty"`
	// LaunchersWaitFor completes "waiting for …".
	LaunchersWaitFor string `json:"launchers_wait_for,omitempty"`
}

// MakeHarmless is for a census from a peer. JSON leaves some control characters as they are.
func (c *Census) MakeHarmless() {
	c.LaunchersWaitFor = fault.Text(c.LaunchersWaitFor)
	for i, l := range c.Launchers {
		c.Launchers[i].Host, c.Launchers[i].State = fault.Text(l.Host), fault.Text(l.State)
	}
	for i, p := range c.Processes {
		c.Processes[i].Host = fault.Text(p.Host)
	}
}

// Launcher is one muster run.
type Launcher struct {
	Host  string `json:"host"`
	PID   int    `json:"pid"`
	State string `json:"state"`
}

// The states of a Launcher.
const (
	Working = "working"
	Waiting = "waiting"
	Leaving = "leaving"
	Away    = "away"
)

// Process is one that a launcher runs.
type Process struct {
	// Rank is -1 while it holds no seat.
	Rank    int       `json:"rank"`
	Host    string    `json:"host"`
	PID     int       `json:"pid"`
	Attempt int       `json:"attempt"`
	Started time.Time `json:"started"`
}

// A job's processes are in a file beside its entry, which is replaced as a whole.
func processesFile(entry string) string {
	return filepath.Join(filepath.Dir(entry), "processes-of-"+filepath.Base(entry))
}

const draftSuffix = ".draft"

// Publish replaces the processes that the listing shows.
func (l *Listing) Publish(processes []Process) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.removed {
		return nil
	}
	path := processesFile(l.file.Name())
	data, err := json.Marshal(processes)
	if err = errors.Join(err, os.WriteFile(path+draftSuffix, data, 0o600)); err != nil {
		return err
	}
	return os.Rename(path+draftSuffix, path)
}

// readProcesses returns none for a launcher of the first release, which lists none.
func readProcesses(entry string) (processes []Process) {
	if data, err := os.ReadFile(processesFile(entry)); err != nil || json.Unmarshal(data, &processes) != nil {
		return nil
	}
	return processes
}

func removeProcesses(entry string) {
	_ = errors.Join(os.Remove(processesFile(entry)), os.Remove(processesFile(entry)+draftSuffix)) // there may be none
}
