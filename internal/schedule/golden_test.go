package schedule_test

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/internal/wire"
)

// record is a stream of numbers to be hashed.
type record []byte

func (r *record) numbers(numbers ...int) {
	*r = binary.AppendVarint(*r, int64(len(numbers)))
	for _, n := range numbers {
		*r = binary.AppendVarint(*r, int64(n))
	}
}

func (r *record) steps(steps []schedule.Step) {
	r.numbers(len(steps))
	for _, step := range steps {
		r.numbers(len(step.Send), len(step.Recv))
		for _, t := range append(step.Send, step.Recv...) {
			if r.numbers(t.Peer, t.Lo, t.Hi); t.Combine {
				r.numbers()
			}
		}
	}
}

// lengths lie on both sides of each change of algorithm.
var lengths = []int{0, 8, 128<<10 - 8, 128<<10 - 1, 128 << 10, 1 << 20, 1<<20 + 1, 3<<20 + 8}

// levels has the schedules that each protocol level has brought. A released level's
// hash never changes: its processes would hang those that do anything else.
var levels = map[wire.Level]struct {
	hash   string
	record func(r *record, l *schedule.Layout, rank int)
}{
	1: {"ddf91df8c34a184b457f85a354a51d92", func(r *record, l *schedule.Layout, rank int) {
		parent, children := l.Relatives(rank)
		r.numbers(append(children, parent, l.Position(rank))...)
		r.numbers(l.Neighbours(rank, func(int) bool { return false })...)
		r.numbers(l.Neighbours(rank, func(other int) bool { return other%3 == 1 })...)
		for i, length := range lengths {
			r.steps(schedule.Combine(l, rank, length))
			r.steps(schedule.Broadcast(l, rank, i*i%l.Size(), length))
			r.steps(schedule.AllGather(l, rank, length/l.Size()))
			r.steps(schedule.AllReduce(l, rank, length, 1))
			r.steps(schedule.AllReduce(l, rank, length/8, 8))
		}
	}},
	2: {"39f3bf289cc115e95ac61e36d28f0e0a", func(r *record, l *schedule.Layout, rank int) {
		r.numbers(schedule.SmallPart(l), schedule.ShortPart(l))
		r.steps(schedule.AllToAll(l, rank))
		var parts []schedule.Part
		for other := (rank + 1) % 3; other < min(l.Size(), 60); other += 3 {
			parts = append(parts, schedule.Part{Peer: other, Length: 5000 + lengths[other%len(lengths)]})
		}
		r.steps(schedule.Direct(l, rank, parts, parts))
		r.steps(schedule.DealOut(l, rank, parts, parts))
		for i, length := range lengths {
			root := i * i % l.Size()
			r.steps(schedule.Gather(l, rank, root))
			r.steps(schedule.Scatter(l, rank, root))
			r.steps(schedule.Reduce(l, rank, root, length))
			r.steps(schedule.ReduceScatter(l, rank, length/l.Size()))
		}
		offsets := make([]int, l.Size()+1)
		for position := range l.Size() {
			offsets[position+1] = offsets[position] + position%3*5000
		}
		r.steps(schedule.AllGatherUneven(l, rank, offsets))
	}},
}

func TestEachLevelKeepsItsSchedules(t *testing.T) {
	t.Parallel()
	for level := wire.FirstLevel; level <= wire.OwnLevel; level++ {
		golden := levels[level]
		hash := sha256.New()
		for _, size := range []int{1, 2, 3, 4, 5, 6, 7, 8, 15, 16, 17, 31, 32, 33, 100, 256, 257, 1000, 5000} {
			for _, hostOf := range []func(int) int{
				func(int) int { return 0 },
				func(rank int) int { return rank },
				func(rank int) int { return rank / 8 },
				func(rank int) int { return rank / 20 },
				func(rank int) int { return rank * rank % 7 },
			} {
				var r record
				l := schedule.NewLayout(size, hostOf)
				for rank := 0; rank < size; rank += 1 + size/34*rank/16 {
					golden.record(&r, l, rank)
				}
				hash.Write(r)
			}
		}
		if got := fmt.Sprintf("%.16x", hash.Sum(nil)); got != golden.hash {
			t.Errorf("the schedules of level %d have the hash %s, want %s", level, got, golden.hash)
		}
	}
}
