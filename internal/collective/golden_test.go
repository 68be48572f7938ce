package collective_test

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// A released level's hash never changes: its processes would hang those that send
// anything else. Other traffic takes a new level.
var goldenTraffic = map[wire.Level]string{
	1: "37a67e4e04721ad49eba7d4baa538ad3",
	2: "67727fea361e08464e78d2721ff7bb17",
}

// requests returns a rank's call of each collective, with a result of about n bytes.
func requests(rank, size, n int) []any {
	root, part := n%size, n/size
	parts := make([][]byte, size)
	for to := range parts {
		parts[to] = pattern(rank*size+to, part*((rank+to)%3)>>(to%5))
	}
	values := func(n int) messages.Numbers { return messages.NumbersOf(pattern(rank, n)) }
	return []any{
		messages.Barrier{},
		messages.Broadcast{From: root, Data: pattern(rank, n)},
		messages.BroadcastInto{From: root, Buf: pattern(rank, n)},
		messages.AllGather{Data: pattern(rank, part*(rank%3))},
		messages.AllGatherInto{Buf: pattern(rank, part*size)},
		messages.AllReduce{Values: values(n), Op: messages.Sum},
		messages.Split{Color: rank % 3, Key: -rank},
		messages.Finish{},
		messages.Reduce{To: root, Values: values(n), Op: messages.Sum},
		messages.ReduceScatter{Values: values(part * size), Op: messages.Sum},
		messages.AllGatherValues{Values: values(part * (rank % 3))},
		messages.Gather{To: root, Values: values(part * (rank % 3) >> (rank % 5))},
		messages.Scatter{From: root, Parts: messages.PartsOf(parts)},
		messages.AllToAll{Parts: messages.PartsOf(parts)},
		messages.AllowResize{},
	}
}

func TestEachLevelSendsWhatItAlwaysHas(t *testing.T) {
	for level := wire.FirstLevel; level <= wire.OwnLevel; level++ {
		hash := sha256.New()
		for _, c := range []struct{ size, n int }{{1, 9}, {2, 0}, {3, 1<<20 + 1}, {5, 200_001}, {18, 1001}, {18, 140_003}, {37, 75}} {
			calls := make([][]any, c.size)
			for _, m := range layouts(t, c.size) {
				m.level = level
				m.onSend = func(from, to int, sig collective.Signature, data []byte) {
					w := sig.Wire(&wire.Signature{})
					fmt.Fprintln(hash, from, to, w.GetOp(), w.GetRoot(), w.GetLength(), w.GetElement(), w.GetReduce(), len(data), crc32.ChecksumIEEE(data))
				}
				for rank := range calls {
					calls[rank] = requests(rank, c.size, c.n)
				}
				for i, request := range calls[0] {
					if call, _ := collective.Parse(request); call.Op.Level() <= level {
						m.run(func(rank int) any { return calls[rank][i] })
					}
				}
			}
		}
		if got := fmt.Sprintf("%.16x", hash.Sum(nil)); got != goldenTraffic[level] {
			t.Errorf("the traffic of level %d has the hash %s, want %s", level, got, goldenTraffic[level])
		}
	}
}

func TestTheGoldenTrafficHasEveryCollective(t *testing.T) {
	all := requests(0, 1, 0)
	for i, request := range all {
		if call, ok := collective.Parse(request); !ok || call.Op != collective.Op(i+1) {
			t.Errorf("%T is collective %d, want %d", request, call.Op, i+1)
		}
	}
	if next := collective.Op(len(all) + 1); next.Level() <= wire.OwnLevel {
		t.Errorf("%v is missing", next)
	}
}
