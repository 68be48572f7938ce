package history

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// maxKept bounds the events that wait for launchers that are away, or yet to come.
	maxKept = 8192
	// maxPage bounds the events in one message.
	maxPage = 256
)

// NewName returns a random name, such as a job has.
func NewName() string { return strings.ToLower(rand.Text()[:12]) }

// A Cursor is a place among the events that one recorder has published.
type Cursor struct {
	Source string
	Next   int
}

// A Page holds published events, from its cursor on.
type Page struct {
	Cursor
	Events []Event
}

// Recorder passes each event that its process learns of to its sinks, once. The one
// beside the job's supervisor also publishes events, and the others hear them. It is safe
// for concurrent use, and never blocks.
type Recorder struct {
	source string
	sinks  []func(Event)

	mu      sync.Mutex
	job     string
	stamped int
	kept    []Event // the last that were published
	dropped int     // those before kept
	// heard has the next event of each publisher, and last is the latest of those.
	heard map[string]int
	last  string
}

// NewRecorder returns a recorder. Its sinks must not block.
func NewRecorder(sinks ...func(Event)) *Recorder {
	return &Recorder{source: NewName(), sinks: sinks, heard: map[string]int{}}
}

// SetJob names the job of all further events.
func (r *Recorder) SetJob(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.job = name
}

// Stamp gives e its time and ID, by which several launchers can record it as one event.
func (r *Recorder) Stamp(e Event) Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stamp(e)
}

func (r *Recorder) stamp(e Event) Event {
	if e.Time.IsZero() {
		e.Time = Time{time.Now()}
	}
	if e.ID == "" {
		r.stamped++
		e.ID = fmt.Sprintf("%s-%d", r.source, r.stamped)
	}
	e.Version, e.Job = Version, cmp.Or(e.Job, r.job)
	return e.harmless()
}

// Record records an event in this process alone.
func (r *Recorder) Record(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record(e)
}

func (r *Recorder) record(e Event) Event {
	e = r.stamp(e)
	for _, sink := range r.sinks {
		sink(e)
	}
	return e
}

// Publish records an event, and keeps it for [Recorder.Read].
func (r *Recorder) Publish(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.kept = append(r.kept, r.record(e)); len(r.kept) > maxKept {
		r.kept, r.dropped = r.kept[1:], r.dropped+1
	}
}

// Read returns the next page for a launcher, if there is one, and moves its cursor on. A
// cursor of another publisher begins afresh, and a nil one gets nothing.
func (r *Recorder) Read(at *Cursor) (page *Page, more bool) {
	if at == nil {
		return nil, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if at.Source != r.source {
		*at = Cursor{Source: r.source}
	}
	from := max(at.Next, r.dropped) - r.dropped
	if from >= len(r.kept) {
		return nil, false
	}
	to := min(from+maxPage, len(r.kept))
	at.Next = r.dropped + to
	return &Page{Cursor{r.source, r.dropped + from}, slices.Clone(r.kept[from:to])}, to < len(r.kept)
}

// Cursor returns where a publisher should go on after a break, in which pages may have
// been lost. It is nil if this recorder has no use for events.
func (r *Recorder) Cursor() *Cursor {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.sinks) == 0 {
		return nil
	}
	return &Cursor{r.last, r.heard[r.last]}
}

// Hear records what is new in a page, which may be nil.
func (r *Recorder) Hear(page *Page) {
	if page == nil || page.Source == r.source {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	next := r.heard[page.Source]
	if missed := page.Next - next; missed > 0 {
		r.record(Event{Kind: Notice, Text: fmt.Sprintf("%d events of the job have passed before this launcher could hear of them", missed)})
	}
	for i, e := range page.Events {
		if page.Next+i >= next {
			r.job = cmp.Or(e.Job, r.job)
			r.record(e)
		}
	}
	r.last, r.heard[page.Source] = page.Source, max(next, page.Next+len(page.Events))
}
