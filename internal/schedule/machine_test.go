package schedule_test

import (
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/internal/schedule"
)

// machine runs every rank's steps on symbols instead of bytes. A send completes
// only together with its receive, so what ends here ends with any buffering.
type machine struct {
	// bounds cuts the buffer into cells that no transfer splits.
	bounds []int
	ranks  []*runner
}

type runner struct {
	steps []schedule.Step
	// cells hold the ranks whose data they were folded from, in order.
	cells [][]int
	// heard counts the ranks that are known to have entered.
	heard map[int]bool

	// Of the current step:
	sent, received []bool
	held           [][][]int // what each receive is to combine
	began, clock   int       // in rounds
}

// newMachine fills each rank's cells with its own number.
func newMachine(size, length int, stepsOf func(rank int) []schedule.Step, cuts ...int) *machine {
	m := &machine{bounds: append(cuts, 0, length)}
	for rank := range size {
		r := &runner{steps: stepsOf(rank), heard: map[int]bool{rank: true}}
		for _, step := range r.steps {
			for _, t := range slices.Concat(step.Send, step.Recv) {
				m.bounds = append(m.bounds, t.Lo, t.Hi)
			}
		}
		m.ranks = append(m.ranks, r)
	}
	slices.Sort(m.bounds)
	m.bounds = slices.Compact(m.bounds)
	for rank, r := range m.ranks {
		r.cells = slices.Repeat([][]int{{rank}}, len(m.bounds)-1)
		r.begin()
	}
	return m
}

func (r *runner) begin() {
	if r.began = r.clock; len(r.steps) > 0 {
		step := r.steps[0]
		r.sent, r.received, r.held = make([]bool, len(step.Send)), make([]bool, len(step.Recv)), make([][][]int, len(step.Recv))
	}
}

func (m *machine) cells(r *runner, t schedule.Transfer) [][]int {
	lo, _ := slices.BinarySearch(m.bounds, t.Lo)
	hi, _ := slices.BinarySearch(m.bounds, t.Hi)
	return r.cells[lo:hi]
}

// run returns the length of the longest chain of transfers.
func (m *machine) run() (rounds int, err error) {
	for progress := true; progress; {
		progress = false
		for rank, r := range m.ranks {
			if len(r.steps) == 0 {
				continue
			}
			moved, err := m.send(rank)
			if err != nil {
				return 0, err
			}
			progress = m.endStep(r) || moved || progress
		}
	}
	for rank, r := range m.ranks {
		if len(r.steps) > 0 {
			return 0, fmt.Errorf("deadlock: rank %d is stuck in %+v", rank, r.steps[0])
		}
		rounds = max(rounds, r.clock)
	}
	return rounds, nil
}

// send completes those of a rank's sends whose receive is posted.
func (m *machine) send(rank int) (moved bool, err error) {
	from := m.ranks[rank]
	for i, out := range from.steps[0].Send {
		to := m.ranks[out.Peer]
		if from.sent[i] || len(to.steps) == 0 {
			continue
		}
		for k, in := range to.steps[0].Recv {
			if in.Peer != rank || to.received[k] {
				continue
			}
			if in.Lo != out.Lo || in.Hi != out.Hi {
				return false, fmt.Errorf("rank %d sends %+v, but its peer receives %+v", rank, out, in)
			}
			if in.Combine {
				to.held[k] = slices.Clone(m.cells(from, out))
			} else {
				copy(m.cells(to, in), m.cells(from, out))
			}
			maps.Copy(to.heard, from.heard)
			done := max(from.began, to.began) + 1
			from.clock, to.clock = max(from.clock, done), max(to.clock, done)
			from.sent[i], to.received[k], moved = true, true, true
			break
		}
	}
	return moved, nil
}

func (m *machine) endStep(r *runner) (ended bool) {
	if slices.Contains(r.sent, false) || slices.Contains(r.received, false) {
		return false
	}
	for k, in := range r.steps[0].Recv {
		cells := m.cells(r, in)
		for i, cell := range r.held[k] {
			cells[i] = slices.Concat(cells[i], cell, []int{folded})
		}
	}
	r.steps = r.steps[1:]
	r.begin()
	return true
}

// folded follows the two operands of a fold, so that a cell is its expression in
// postfix. Equal cells then mean equal bits, even for floats.
const folded = -1

func operands(cell []int) []int {
	return slices.DeleteFunc(slices.Clone(cell), func(n int) bool { return n == folded })
}
