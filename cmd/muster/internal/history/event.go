// Package history says what happened in a job, and when. It carries the events from the
// job's supervisor to every launcher, and keeps them in events.jsonl.
package history

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
)

// Version is that of the stored format, which docs/monitoring.md describes. It rises only
// if a field changes its meaning, and not for new kinds, causes or fields.
const Version = 1

// These bound one event, as fault.Text does each of its strings.
const (
	maxLines = 128
	maxRuns  = 4096
)

// Kind says what an event is about.
type Kind string

// These happen to the job, and reach every launcher.
const (
	Begin   Kind = "begin"
	Epoch   Kind = "epoch"
	Abort   Kind = "abort"
	Loss    Kind = "loss"
	Restart Kind = "restart"
	Resize  Kind = "resize"
	Notice  Kind = "notice"
	Verdict Kind = "verdict"
)

// These happen on one host, and only its launcher records them.
const (
	Launch Kind = "launch"
	Start  Kind = "start"
	Exit   Kind = "exit"
	Leave  Kind = "leave"
)

// Cause says why a process was lost.
type Cause string

// The causes of a loss.
const (
	Exited      Cause = "exit"
	Signalled   Cause = "signal"
	Frozen      Cause = "frozen"
	Evicted     Cause = "evicted"
	Machine     Cause = "machine"
	Deserted    Cause = "deserted"
	Unstartable Cause = "unstartable"
	Unknown     Cause = "unknown"
)

// Causes lists them all.
func Causes() []Cause {
	return []Cause{Exited, Signalled, Frozen, Evicted, Machine, Deserted, Unstartable, Unknown}
}

// Event is one line of the history. A field is a pointer where 0 differs from unknown.
type Event struct {
	Version int    `json:"v"`
	Time    Time   `json:"time"`
	Kind    Kind   `json:"event"`
	Job     string `json:"job,omitempty"`

	Epoch    uint64   `json:"epoch,omitempty"`
	Size     int      `json:"size,omitempty"`
	Ranks    [][2]int `json:"ranks,omitempty"`
	Restarts *int     `json:"restarts,omitempty"`

	Rank    *int   `json:"rank,omitempty"`
	Attempt *int   `json:"attempt,omitempty"`
	Host    string `json:"host,omitempty"`
	PID     int    `json:"pid,omitempty"`
	Cause   Cause  `json:"cause,omitempty"`
	Code    *int   `json:"code,omitempty"`
	Signal  int    `json:"signal,omitempty"`

	DelaySeconds    float64 `json:"delay_seconds,omitempty"`
	RecoverySeconds float64 `json:"recovery_seconds,omitempty"`

	Text  string   `json:"text,omitempty"`
	Lines []string `json:"lines,omitempty"`
	// ID comes last, where idOf looks for it.
	ID string `json:"id"`
}

// Time is stored in UTC and at a fixed width, so that its text sorts.
type Time struct{ time.Time }

// MarshalJSON implements json.Marshaler.
func (t Time) MarshalJSON() ([]byte, error) {
	if year := t.UTC().Year(); year < 0 || year > 9999 { // nothing could read it back
		t = Time{}
	}
	return json.Marshal(t.UTC().Format("2006-01-02T15:04:05.000000Z"))
}

// Seconds returns a duration as events have it. It is 0 only if d is.
func Seconds(d time.Duration) float64 {
	return float64((d + time.Microsecond - 1).Microseconds()) / 1e6
}

// Runs returns ascending ranks as events have them: the first and last of each run.
func Runs(ranks []int) (runs [][2]int) {
	for set := ranges.Of(ranks...); len(set) > 0; set = set[2:] {
		runs = append(runs, [2]int{int(set[0]), int(set[1]) - 1})
	}
	return runs
}

// unescaped makes an ID the same in JSON, which is where idOf reads it.
var unescaped = strings.NewReplacer(`"`, "_", `\`, "_")

// harmless returns e within its limits, and with no text that a terminal acts upon even
// after a JSON parser has undone the escapes.
func (e Event) harmless() Event {
	e.Kind, e.Cause = Kind(fault.Text(string(e.Kind))), Cause(fault.Text(string(e.Cause)))
	e.Job, e.Host, e.Text, e.ID = fault.Text(e.Job), fault.Text(e.Host), fault.Text(e.Text), unescaped.Replace(fault.Text(e.ID))
	e.Ranks = e.Ranks[:min(len(e.Ranks), maxRuns)]
	lines := e.Lines[:min(len(e.Lines), maxLines)]
	e.Lines = nil
	for _, line := range lines {
		e.Lines = append(e.Lines, fault.Text(line))
	}
	return e
}
