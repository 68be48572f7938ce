package collective_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// machine runs every rank's plan in memory. A send completes only together with
// its receive, so what ends here ends with any buffering.
type machine struct {
	*testing.T
	*schedule.Layout
	hosts []int
	level wire.Level
	// onSend sees each transfer, in an order that only the plans decide.
	onSend func(from, to int, sig collective.Signature, data []byte)
	// rounds is the longest chain of transfers in the last run.
	rounds int
}

// layouts returns that many ranks on one host, on a host each, in blocks, and
// dealt round three hosts.
func layouts(t *testing.T, size int) (all []*machine) {
	for _, hostOf := range []func(int) int{
		func(int) int { return 0 },
		func(rank int) int { return rank },
		func(rank int) int { return rank / (1 + size*3/5) },
		func(rank int) int { return rank % 3 },
	} {
		m := &machine{T: t, Layout: schedule.NewLayout(size, hostOf), level: wire.OwnLevel}
		for rank := range size {
			m.hosts = append(m.hosts, hostOf(rank))
		}
		all = append(all, m)
	}
	return all
}

func (m *machine) fail(format string, args ...any) {
	m.Helper()
	m.Fatalf("hosts %v: %s", m.hosts, fmt.Sprintf(format, args...))
}

type runner struct {
	plan collective.Plan
	done bool

	// Of the current step:
	step           schedule.Step
	sent, received []bool
	held           map[int][]byte // what did not land in place, by its index
	began, clock   int            // in rounds
}

// run returns each rank's result.
func (m *machine) run(request func(rank int) any) []messages.Reply {
	m.Helper()
	ranks, replies := make([]runner, m.Size()), make([]messages.Reply, m.Size())
	m.rounds = 0
	for rank := range ranks {
		call, _ := collective.Parse(request(rank))
		planner := &collective.Planner{Layout: m.Layout, Rank: rank, Limit: 1 << 30, Level: m.level}
		if err := planner.Plan(&call, &ranks[rank].plan); err != nil {
			m.fail("rank %d: %v", rank, err)
		}
	}
	for progress := true; progress; {
		progress = false
		for rank := range ranks {
			r := &ranks[rank]
			progress = m.send(ranks, rank) || progress
			if !r.done && !slices.Contains(r.sent, false) && !slices.Contains(r.received, false) {
				replies[rank], progress = m.endStep(r), true
			}
		}
	}
	if rank := slices.IndexFunc(ranks, func(r runner) bool { return !r.done }); rank >= 0 {
		m.fail("deadlock: rank %d is stuck in %+v", rank, ranks[rank].step)
	}
	return replies
}

// send completes those of a rank's sends whose receive is posted.
func (m *machine) send(ranks []runner, rank int) (moved bool) {
	from := &ranks[rank]
	for i, out := range from.step.Send {
		to := &ranks[out.Peer]
		for k, in := range to.step.Recv {
			if from.sent[i] || in.Peer != rank || to.received[k] {
				continue
			}
			data := from.plan.Outgoing(out)
			if from.step.FansOut() {
				data = from.plan.Outgoing(from.step.Send[0]) // as shared memory has it
			}
			dst, err := to.plan.Expect(in, len(data))
			if err != nil || from.plan.Signature != to.plan.Signature {
				m.fail("rank %d called %v, and rank %d called %v: %v", rank, from.plan.Signature, out.Peer, to.plan.Signature, err)
			}
			if dst == nil || (rank+k)%2 == 0 { // data that comes early never lands in place
				dst = pool.Get(len(data))
				to.held[k] = dst
			}
			copy(dst, data)
			if m.onSend != nil {
				m.onSend(rank, out.Peer, from.plan.Signature, data)
			}
			done := max(from.began, to.began) + 1
			from.clock, to.clock, m.rounds = max(from.clock, done), max(to.clock, done), max(m.rounds, done)
			from.sent[i], to.received[k], moved = true, true, true
		}
	}
	return moved
}

func (m *machine) endStep(r *runner) (reply messages.Reply) {
	for k, in := range r.step.Recv {
		if data, held := r.held[k]; held {
			kept, err := r.plan.Absorb(in, data)
			if err != nil {
				m.fail("absorbing %+v: %v", in, err)
			}
			if !kept {
				clear(data)
				pool.Put(data)
			}
		}
	}
	step, more := r.plan.Next()
	r.step, r.done, r.held, r.began = step, !more, map[int][]byte{}, r.clock
	r.sent, r.received = make([]bool, len(step.Send)), make([]bool, len(step.Recv))
	if r.done {
		var err error
		if reply, err = r.plan.Result(); err != nil {
			m.fail("the result of %v: %v", r.plan.Signature, err)
		}
		r.plan.Release()
	}
	return reply
}

// pattern returns n bytes that differ with the seed, and repeat only at a prime
// distance.
func pattern(seed, n int) []byte {
	data := make([]byte, n)
	filled, _ := io.ReadFull(rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}), data[:min(n, 251)])
	for filled < n {
		filled += copy(data[filled:], data[:filled])
	}
	return data
}
