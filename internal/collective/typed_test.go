package collective_test

import (
	"bytes"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/messages"
)

func forLayouts(t *testing.T, test func(*machine, *rand.Rand)) {
	t.Parallel()
	rng := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{1, 2, 3, 4, 5, 6, 7, 9, 16, 17, 23, 35} {
		for _, m := range layouts(t, size) {
			test(m, rng)
		}
	}
}

// traffic is what a run has sent.
type traffic struct {
	total, acrossHosts int
	byRank             []int
	peers              []map[int]bool
}

func (m *machine) count() *traffic {
	c := &traffic{byRank: make([]int, m.Size())}
	for range m.Size() {
		c.peers = append(c.peers, map[int]bool{})
	}
	m.onSend = func(from, to int, _ collective.Signature, data []byte) {
		c.total, c.byRank[from] = c.total+len(data), c.byRank[from]+len(data)
		c.peers[from][to], c.peers[to][from] = true, true
		if m.hosts[from] != m.hosts[to] {
			c.acrossHosts += len(data)
		}
	}
	return c
}

func (m *machine) hostCount() int { return len(slices.Compact(slices.Sorted(slices.Values(m.hosts)))) }

func (m *machine) atMost(what string, got, want int) {
	m.Helper()
	if got > want {
		m.fail("%s: got %d, want at most %d", what, got, want)
	}
}

func (m *machine) logarithmic() {
	m.Helper()
	m.atMost("rounds", m.rounds, bits.Len(uint(m.Size()))+4)
}

func (m *machine) same(what string, rank int, got []byte, want []uint64) {
	m.Helper()
	if got == nil || !bytes.Equal(got, messages.NumbersOf(want).Bytes()) {
		m.fail("%s: rank %d has %d bytes %.16x, want %d words", what, rank, len(got), got, len(want))
	}
	if len(got) > 0 && (uintptr(unsafe.Pointer(&got[0]))%unsafe.Alignof(want[0]) != 0 || cap(got) != len(got)) {
		m.fail("%s: rank %d's part is not aligned, or can grow into another", what, rank)
	}
}

func words(seed, n int) []uint64 { return messages.ValuesOf[uint64](pattern(seed, 8*n)) }

// unevenParts returns what each rank has for each: all empty, all small, or of
// lengths on both sides of what is small.
func (m *machine) unevenParts(rng *rand.Rand, kind int) [][][]uint64 {
	small := schedule.SmallPart(m.Layout) / 8
	lengths := [][]int{{0}, {0, 1, 3, 9}, {0, 1, 5, small, small + 1, 2 * small}}[kind]
	parts := make([][][]uint64, m.Size())
	for from := range parts {
		for range m.Size() {
			parts[from] = append(parts[from], words(rng.IntN(1<<24), lengths[rng.IntN(len(lengths))]))
		}
	}
	return parts
}

func TestGatherScatterAndAllToAllDeliverUnevenParts(t *testing.T) {
	forLayouts(t, func(m *machine, rng *rand.Rand) {
		for kind := range 3 {
			parts, root := m.unevenParts(rng, kind), rng.IntN(m.Size())
			run := func(request func(rank int) any) []messages.Reply {
				replies := m.run(request)
				if kind < 2 {
					m.logarithmic()
				}
				return replies
			}
			gathered := run(func(rank int) any { return messages.Gather{To: root, Values: messages.NumbersOf(parts[rank][root])} })
			scattered := run(func(rank int) any { return messages.Scatter{From: root, Parts: messages.PartsOf(parts[rank])} })
			exchanged := run(func(rank int) any { return messages.AllToAll{Parts: messages.PartsOf(parts[rank])} })
			for rank := range m.Size() {
				m.same("gather", root, gathered[root].Parts[rank], parts[rank][root])
				m.same("scatter", rank, scattered[rank].Data, parts[root][rank])
				for from := range m.Size() {
					m.same("all-to-all", rank, exchanged[rank].Parts[from], parts[from][rank])
				}
				if rank != root && gathered[rank].Parts != nil {
					m.fail("rank %d has a result of a gather to rank %d", rank, root)
				}
			}
		}
	})
}

func TestScatterOfPartsWithSeveralSegments(t *testing.T) {
	const segment = 1 << 20 / 8
	var parts [][]uint64
	for rank, count := range []int{2*segment + 1, segment, 5, 0, segment + 1, 3 * segment, 2000, segment - 1, 2 * segment} {
		parts = append(parts, words(rank, count))
	}
	m := layouts(t, len(parts))[3]
	for rank, reply := range m.run(func(int) any { return messages.Scatter{From: 2, Parts: messages.PartsOf(parts)} }) {
		m.same("scatter", rank, reply.Data, parts[rank])
	}
}

func TestLargePartsAreSentOnce(t *testing.T) {
	for _, m := range layouts(t, 21) {
		const length, label = 8 << 10, 128
		n, part := m.Size(), make([]byte, length)
		parts := messages.PartsOf(slices.Repeat([][]byte{part}, n))
		for _, c := range []struct {
			parts   int
			request any
		}{
			{n - 1, messages.Gather{To: 19, Values: messages.NumbersOf(part)}},
			{n - 1, messages.Scatter{From: 19, Parts: parts}},
			{n * (n - 1), messages.AllToAll{Parts: parts}},
		} {
			sent := m.count()
			m.run(func(int) any { return c.request })
			m.atMost("bytes", sent.total, c.parts*(length+label))
		}
	}
}

func TestSmallAllToAllNeedsFewLinks(t *testing.T) {
	for _, m := range layouts(t, 128) {
		request := messages.AllToAll{Parts: messages.PartsOf(slices.Repeat([][]byte{make([]byte, 64)}, m.Size()))}
		sent := m.count()
		m.run(func(int) any { return request })
		m.logarithmic()
		for _, peers := range sent.peers {
			m.atMost("peers", len(peers), 24)
		}
	}
}

func TestAllGatherOfUnevenValues(t *testing.T) {
	forLayouts(t, func(m *machine, rng *rand.Rand) {
		short := schedule.ShortPart(m.Layout) / 8
		for kind, lengths := range [][]int{{0}, {0, 1, 7}, {0, 0, 0, 0, short, short + 1}, {0, 3, 2 * short, 5 * short}} {
			var values [][]uint64
			total := 0
			for rank := range m.Size() {
				values = append(values, words(rank, lengths[rng.IntN(len(lengths))]))
				total += 8 + 8*len(values[rank])
			}
			sent := m.count()
			for rank, reply := range m.run(func(rank int) any { return messages.AllGatherValues{Values: messages.NumbersOf(values[rank])} }) {
				for from := range m.Size() {
					m.same("all-gather", rank, reply.Parts[from], values[from])
				}
			}
			if m.atMost("bytes between hosts", sent.acrossHosts, 2*(m.hostCount()-1)*total); kind < 2 {
				m.logarithmic()
			}
		}
	})
}

// summands returns each rank's values, and their sum.
func (m *machine) summands(count int) (values [][]uint64, sum []uint64) {
	sum = make([]uint64, count)
	for rank := range m.Size() {
		values = append(values, words(rank, count))
		for i, v := range values[rank] {
			sum[i] += v
		}
	}
	return values, sum
}

func TestReduceChangesOnlyTheRoot(t *testing.T) {
	forLayouts(t, func(m *machine, rng *rand.Rand) {
		for _, count := range []int{0, 3, 17_001, 270_001} {
			if count > 100_000 && m.Size() != 6 {
				continue
			}
			values, sum := m.summands(count)
			root, sent := rng.IntN(m.Size()), m.count()
			m.run(func(rank int) any {
				return messages.Reduce{To: root, Values: messages.NumbersOf(values[rank]), Op: messages.Sum}
			})
			for rank, got := range values {
				if rank == root && !slices.Equal(got, sum) || rank != root && !slices.Equal(got, words(rank, count)) {
					m.fail("%d values to rank %d: rank %d has the wrong ones", count, root, rank)
				}
			}
			m.logarithmic()
			m.atMost("a rank's bytes", slices.Max(sent.byRank), 8*count)
			m.atMost("bytes between hosts", sent.acrossHosts, (m.hostCount()-1)*8*count)
		}
	})
}

func TestReduceScatterChangesOnlyTheOwnShare(t *testing.T) {
	forLayouts(t, func(m *machine, _ *rand.Rand) {
		for _, share := range []int{0, 3, 17_001 / m.Size()} {
			count := share * m.Size()
			values, sum := m.summands(count)
			sent := m.count()
			for rank, reply := range m.run(func(rank int) any {
				return messages.ReduceScatter{Values: messages.NumbersOf(values[rank]), Op: messages.Sum}
			}) {
				want := words(rank, count)
				copy(want[rank*share:], sum[rank*share:][:share])
				if m.same("the share", rank, reply.Data, sum[rank*share:][:share]); !slices.Equal(values[rank], want) {
					m.fail("shares of %d values: rank %d has changed the wrong ones", share, rank)
				}
			}
			m.logarithmic()
			m.atMost("a rank's bytes", slices.Max(sent.byRank), 2*8*count)
			m.atMost("bytes between hosts", sent.acrossHosts, (m.hostCount()+1)*8*count)
		}
	})
}
