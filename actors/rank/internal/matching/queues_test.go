package matching

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/messages"
)

type entry = *Entry[int]

// queue is what Messages and Receives have in common.
type queue interface {
	Init(entry, Key, int)
	Add(entry)
	Remove(entry)
	First(Key) entry
}

func takes(receive, message Key) bool {
	return (receive.From == messages.AnyRank || receive.From == message.From) &&
		(receive.Tag == messages.AnyTag || receive.Tag == message.Tag)
}

func messageKey(rng *rand.Rand) Key { return Key{From: rng.IntN(3), Tag: rng.IntN(3)} }

func receiveKey(rng *rand.Rand) Key {
	return Key{From: []int{0, 1, 2, messages.AnyRank}[rng.IntN(4)], Tag: []int{0, 1, 2, messages.AnyTag}[rng.IntN(4)]}
}

// compare adds, removes and puts back entries at random, and checks the queue
// against a list in order of creation.
func compare(t *testing.T, seed uint64, q queue, stored, sought func(*rand.Rand) Key, fits func(stored, sought Key) bool) (waiting []entry) {
	rng := rand.New(rand.NewPCG(seed, 0))
	var created []entry
	for step := range 300 {
		if len(created) == 0 || rng.IntN(4) == 0 {
			created = append(created, new(Entry[int]))
			q.Init(created[len(created)-1], stored(rng), len(created)-1)
		}
		e := created[rng.IntN(len(created))]
		i, present := slices.BinarySearchFunc(waiting, e, func(a, b entry) int { return a.Value - b.Value })
		switch {
		case present:
			q.Remove(e)
			waiting = slices.Delete(waiting, i, i+1)
		case rng.IntN(3) == 0:
			q.Remove(e)
		default:
			q.Add(e)
			waiting = slices.Insert(waiting, i, e)
		}
		key := sought(rng)
		var want entry
		if i := slices.IndexFunc(waiting, func(e entry) bool { return fits(e.Key, key) }); i >= 0 {
			want = waiting[i]
		}
		if got := q.First(key); got != want {
			t.Fatalf("seed %d, step %d: the first for %v is %+v, want %+v", seed, step, key, got, want)
		}
	}
	return waiting
}

func TestReceiveTakesTheEarliestMessage(t *testing.T) {
	for seed := range uint64(200) {
		var q Messages[int]
		want := compare(t, seed, &q, messageKey, receiveKey, func(message, receive Key) bool { return takes(receive, message) })
		if got := slices.Collect(q.All()); !slices.Equal(got, want) {
			t.Fatalf("seed %d: All yields %d messages, want the %d that wait, in order", seed, len(got), len(want))
		}
	}
}

func TestMessageGoesToTheEarliestReceive(t *testing.T) {
	for seed := range uint64(200) {
		compare(t, seed, &Receives[int]{}, receiveKey, messageKey, takes)
	}
}
