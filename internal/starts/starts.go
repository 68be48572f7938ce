// Package starts knows which start of a rank is at work in this process, and which
// epochs it has seen to their finish. By these the root tells a further Run of a
// rank that took part from the first Run of a replacement.
//
// Its state is the process's, because it has to outlast actors and hosted roots.
package starts

import (
	"cmp"
	"crypto/rand"
	"hash/fnv"
	"sync"

	"github.com/muster/muster/messages"
)

// maxFinishes bounds the finishes that the process remembers. The oldest goes first.
const maxFinishes = 4096

// Start is one start of one or more ranks of a job.
type Start struct {
	// ID is never empty.
	ID   string
	job  messages.ID
	size int
}

type seat struct {
	job  messages.ID
	rank int
}

var process = struct {
	sync.Mutex
	id       string
	assigned map[seat]string
	finishes map[Start]uint64
	byAge    []Start // the keys of finishes
}{id: rand.Text(), assigned: map[seat]string{}, finishes: map[Start]uint64{}}

// Assign names the start of a rank that a supervisor may run in this process, until
// undo is called. Such a member then need not pass the name on itself.
func Assign(job messages.ID, rank int, id string) (undo func()) {
	process.Lock()
	defer process.Unlock()
	process.assigned[seat{job, rank}] = id
	return func() {
		process.Lock()
		defer process.Unlock()
		if process.assigned[seat{job, rank}] == id {
			delete(process.assigned, seat{job, rank})
		}
	}
}

// Of returns a rank's start: the one that it names, or else the one that was
// assigned, or else the process.
func Of(job messages.ID, rank, size int, named string) Start {
	process.Lock()
	defer process.Unlock()
	return Start{cmp.Or(named, process.assigned[seat{job, rank}], process.id), job, size}
}

// Process returns the start of a rank that names none, and was assigned none.
func Process() Start { return Start{ID: process.id} }

// Number returns the ID as a check-in carries it. It is never 0.
func (s Start) Number() uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(s.ID))
	return max(hash.Sum64(), 1)
}

// Finished returns the last epoch that was given to NoteFinish, or 0.
func (s Start) Finished() uint64 {
	process.Lock()
	defer process.Unlock()
	return process.finishes[s]
}

// NoteFinish records that every rank's work has come to its end in an epoch.
func (s Start) NoteFinish(epoch uint64) {
	process.Lock()
	defer process.Unlock()
	last, known := process.finishes[s]
	if process.finishes[s] = max(last, epoch); known {
		return
	}
	if process.byAge = append(process.byAge, s); len(process.byAge) > maxFinishes {
		delete(process.finishes, process.byAge[0])
		process.byAge = process.byAge[1:]
	}
}
