// Package trace writes ranks' recent calls in Chrome's trace-event format, which
// Perfetto opens. The job is one process, and each rank a thread of it.
package trace

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Rank is a rank, and what it has said of its calls. Trace is nil if it has not.
type Rank struct {
	Status *messages.RankStatus
	Trace  *wire.Trace
}

// event has the format's own fields. Its times are in microseconds.
type event struct {
	Name     string   `json:"name"`
	Category string   `json:"cat,omitempty"`
	Phase    string   `json:"ph"`
	Start    float64  `json:"ts"`
	Duration *float64 `json:"dur,omitempty"`
	Process  int      `json:"pid"`
	Thread   int      `json:"tid"`
	Args     args     `json:"args"`
}

type args struct {
	// Metadata has one of these two.
	Name      string `json:"name,omitempty"`
	SortIndex int    `json:"sort_index,omitempty"`

	Group      string `json:"group,omitempty"`
	Seq        int64  `json:"seq,omitempty"`
	Peer       *int32 `json:"peer,omitempty"`
	Tag        *int64 `json:"tag,omitempty"`
	Bytes      uint64 `json:"bytes,omitempty"`
	Failed     bool   `json:"failed,omitempty"`
	Unfinished bool   `json:"unfinished,omitempty"`
}

// Viewers take process 0 and thread 0 for the system's idle task, and a thread with the
// number of its process for the main one.
const (
	process     = 1
	firstThread = 2
)

// Encode returns the JSON, with an event on each line. Time 0 is the start of the
// earliest call.
func Encode(title string, ranks []Rank) ([]byte, error) {
	answered := align(ranks)
	origin := time.Duration(math.MaxInt64)
	for i, rank := range ranks {
		for _, c := range rank.Trace.GetCalls() {
			origin = min(origin, answered[i]+start(c))
		}
	}
	events := []event{{Name: "process_name", Phase: "M", Args: args{Name: fault.Text(title)}}}
	thread := firstThread
	for i, rank := range ranks {
		for n, lane := range lanes(rank.Trace.GetCalls()) {
			events = append(events,
				event{Name: "thread_name", Phase: "M", Thread: thread, Args: args{Name: rank.name(n)}},
				event{Name: "thread_sort_index", Phase: "M", Thread: thread, Args: args{SortIndex: thread}})
			for _, c := range lane {
				events = append(events, eventOf(c, thread, answered[i]-origin))
			}
			thread++
		}
	}
	var out bytes.Buffer
	separator := `{"displayTimeUnit":"ns","traceEvents":[` + "\n"
	for _, e := range events {
		e.Process = process
		line, err := json.Marshal(e)
		if err != nil {
			return nil, err
		}
		out.WriteString(separator)
		out.Write(line)
		separator = ",\n"
	}
	out.WriteString("\n]}\n")
	return out.Bytes(), nil
}

func (r Rank) name(lane int) string {
	s := r.Status
	switch {
	case lane > 0:
		return fmt.Sprintf("rank %d, overlapping (%d)", s.Rank, lane)
	case s.PID == 0:
		return fmt.Sprintf("rank %d", s.Rank)
	}
	return fault.Text(fault.Who(messages.Member{Rank: s.Rank, Host: s.Host, PID: s.PID}))
}

// start and end are relative to the rank's answer.
func start(c *wire.Trace_Call) time.Duration { return -bounded(time.Duration(c.GetAgeNs())) }
func end(c *wire.Trace_Call) time.Duration {
	return start(c) + bounded(time.Duration(max(c.GetDurationNs(), 0)))
}

// bounded keeps a rank's times within 36 years, so that no sum of them overflows.
func bounded(d time.Duration) time.Duration { return min(max(d, -1<<60), 1<<60) }

// lanes deals calls out so that none overlap in a lane, since the format has a thread's
// events nest or be apart. There is at least one lane.
func lanes(calls []*wire.Trace_Call) [][]*wire.Trace_Call {
	all := [][]*wire.Trace_Call{nil}
	for _, c := range slices.SortedStableFunc(slices.Values(calls), func(a, b *wire.Trace_Call) int {
		return cmp.Or(cmp.Compare(start(a), start(b)), cmp.Compare(end(a), end(b)))
	}) {
		free := slices.IndexFunc(all, func(lane []*wire.Trace_Call) bool { return lane == nil || end(lane[len(lane)-1]) <= start(c) })
		if free < 0 {
			free, all = len(all), append(all, nil)
		}
		all[free] = append(all[free], c)
	}
	return all
}

func opOf(c *wire.Trace_Call) tally.Op { return tally.Op(min(c.GetOp(), math.MaxUint8)) }

func eventOf(c *wire.Trace_Call, thread int, answered time.Duration) event {
	microseconds := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	op := opOf(c)
	e := event{
		Name: op.String(), Category: "message", Phase: "X", Thread: thread,
		Start: microseconds(answered + start(c)), Duration: new(microseconds(end(c) - start(c))),
		Args: args{Group: tally.Group(c.GetGroup()).String(), Bytes: c.GetBytes(), Failed: c.GetFailed(), Unfinished: c.GetUnfinished()},
	}
	if _, ok := op.Collective(); ok {
		e.Category, e.Args.Seq = "collective", c.GetNumber()
		return e
	}
	if c.GetPeer() >= 0 {
		e.Args.Peer = new(c.GetPeer())
	}
	if op == tally.ProxyCall {
		e.Category = "proxy"
	} else if c.GetNumber() >= 0 {
		e.Args.Tag = new(c.GetNumber())
	}
	return e
}
