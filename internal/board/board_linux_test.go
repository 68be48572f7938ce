package board

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"
)

func TestRecordsFillWholeCacheLines(t *testing.T) {
	if sizes := []uintptr{unsafe.Sizeof(header{}), unsafe.Sizeof(desk{}), unsafe.Sizeof(slot{})}; !slices.Equal(sizes, []uintptr{2 * Line, Line, Line}) {
		t.Errorf("the header, a desk and a slot take %v bytes", sizes)
	}
}

// seated is a rank at a board.
type seated struct {
	*Board
	rung chan struct{}
}

func sit(t *testing.T, offer *Offer, rank, size int, entered uint64) seated {
	s, err := seated{rung: make(chan struct{}, 64)}, error(nil)
	cfg := Config{Rank: rank, Size: size, Entered: entered, Wake: func() { s.rung <- struct{}{} }}
	if rank == 0 {
		s.Board, *offer, err = Create(cfg)
	} else {
		s.Board, err = Attach(*offer, cfg)
	}
	if err != nil {
		t.Error(err)
		return s
	}
	t.Cleanup(s.Close)
	return s
}

func sitAll(t *testing.T, size int) (all []seated) {
	var offer Offer
	for rank := range size {
		all = append(all, sit(t, &offer, rank, size, 0))
	}
	return all
}

func TestAllRanksChangeOverAtOneCollective(t *testing.T) {
	const size, last = 4, 300
	for seed := range uint64(100) {
		var offer Offer
		var firsts [size]uint64
		var ranks sync.WaitGroup
		random := rand.New(rand.NewPCG(seed, 0))
		boards := []seated{sit(t, &offer, 0, size, 3), {}, {}, {}}
		for rank := range size {
			entered := uint64(random.IntN(50))
			ranks.Go(func() {
				if rank == 0 {
					entered = 3
				} else {
					boards[rank] = sit(t, &offer, rank, size, entered)
				}
				for firsts[rank] = entered + 1; firsts[rank] <= last && !boards[rank].Takes(firsts[rank]); {
					firsts[rank]++
				}
			})
		}
		if ranks.Wait(); slices.Min(firsts[:]) != slices.Max(firsts[:]) {
			t.Fatalf("seed %d: the ranks change over at %v", seed, firsts)
		}
	}
}

func TestBoardThatARankIsLateForTakesNothing(t *testing.T) {
	var offer Offer
	first, second := sit(t, &offer, 0, 3, 0), sit(t, &offer, 1, 3, 0)
	if second.Settle() {
		t.Error("it settled with a rank missing")
	}
	if late := sit(t, &offer, 2, 3, 0); late.Takes(1) || first.Takes(1) || late.Settle() {
		t.Error("it opened after a rank had given it up")
	}
}

// That is what a rank finds in another PID namespace, or on another machine.
func TestOfferLeadsToNoOtherFile(t *testing.T) {
	var offer Offer
	sit(t, &offer, 0, 2, 0)
	for _, wrong := range []Offer{{offer.ID + 1, offer.PID, offer.FD}, {offer.ID, offer.PID, int(os.Stdout.Fd())}, {offer.ID, 0, offer.FD}} {
		if _, err := Attach(wrong, Config{Rank: 1, Size: 2}); err == nil {
			t.Errorf("%+v was taken for %+v", wrong, offer)
		}
	}
	if _, err := Attach(offer, Config{Rank: 1, Size: 100}); err == nil {
		t.Error("memory that is too short was mapped")
	}
}

func TestRankThatStopsInTheMiddleOfItsSlotIsAbsent(t *testing.T) {
	ranks := sitAll(t, 3)
	label := Label{Number: 1}
	ranks[0].Post(label, 0)
	ranks[2].Post(label, 0)
	ranks[1].slotsOf(1)[1].label = Label{Number: 77}
	if ranks[0].HasAll() || !ranks[0].Sleep() || ranks[0].Conflict() != nil {
		t.Fatalf("a slot that was not posted counts: %+v", ranks[0].Conflict())
	}
	if absent := ranks[0].Absent(1, 1); !slices.Equal(absent, []int{1}) {
		t.Errorf("%v are absent", absent)
	}
	ranks[1].Post(label, 0)
	ranks[1].HasAll()
	select {
	case <-ranks[0].rung:
	case <-time.After(time.Minute):
		t.Fatal("the sleeper was not woken")
	}
	if !ranks[0].HasAll() {
		t.Error("the round is not complete")
	}
}

func TestNothingIsWrittenWhileARankMayReadIt(t *testing.T) {
	for size, window := range map[int]uint64{Small: depth, Small + 1: largeAreas} {
		ranks := sitAll(t, 2)
		writer, reader := ranks[0], ranks[1]
		random := rand.New(rand.NewPCG(1, 2))
		for range 5000 {
			if random.IntN(3) > 0 && writer.Room(size) {
				writer.Area(writer.Round()+1, size)[0] = byte(writer.Round() + 1)
				writer.Post(Label{}, 0)
			} else if reader.Round() < writer.Round() && random.IntN(4) == 0 && reader.Room(0) {
				reader.Post(Label{}, 0)
			}
			if round := reader.Round(); round > 0 && reader.Area(round, size)[0] != byte(round) || writer.Round() >= round+window {
				t.Fatalf("the writer has reached round %d, with the reader in %d", writer.Round(), round)
			}
		}
		if reader.Round() < 2*depth {
			t.Errorf("only %d rounds have passed", reader.Round())
		}
	}
}

func TestOneRankHasARoundsNoticeAndNoAreaTouchesIt(t *testing.T) {
	for _, size := range []int{Small, Small + 1} {
		ranks := sitAll(t, 4)
		first, second := Label{Number: 1}, Label{Number: 1, Signature: [2]uint64{3}}
		if !ranks[0].Claim(first, size) || ranks[3].Claim(second, size) || ranks[3].Conflict() != nil {
			t.Fatal("the first claim is not the only one")
		}
		ranks[0].Notice(1, size)[0] = 7
		ranks[0].Post(first, size)
		ranks[2].Area(1, size)[0] = 8
		if ranks[3].Claim(second, size) || *ranks[3].Conflict() != (Conflict{0, first, second}) || ranks[1].Notice(1, size)[0] != 7 {
			t.Errorf("the notice has %d, and the conflict is %+v", ranks[1].Notice(1, size)[0], ranks[3].Conflict())
		}
	}
}

// FuzzMemory has a rank write anything over the header, the desks, a round's slots and its
// claim. Another then names no rank that does not exist, and takes no round for complete that is not.
func FuzzMemory(f *testing.F) {
	const size = 3
	f.Add([]byte{}, []byte{}, uint64(0))
	f.Add(bytes.Repeat([]byte{0xff}, (2+size)*Line), bytes.Repeat([]byte{0xff}, size*Line), uint64(MaxRanks+200))
	f.Add([]byte{0, 0, 0, 0, 0, 0, 0, 0, size}, bytes.Repeat(append([]byte{1}, make([]byte, Line-1)...), size), uint64(0))
	f.Fuzz(func(t *testing.T, front, slots []byte, claim uint64) {
		b, _, err := Create(Config{Size: size, Wake: func() {}})
		if err != nil {
			t.Fatal(err)
		}
		defer b.Close()
		copy(b.mapping[:(2+size)*Line], front)
		copy(b.mapping[(2+2*size)*Line:][:size*Line], slots)
		b.claims[1].Store(claim)
		if taken := b.Takes(1); !b.Settle() && taken {
			t.Error("it is given up after it has taken a collective")
		}
		b.Claim(Label{}, Small)
		b.Post(Label{}, 0)
		complete := b.HasAll()
		b.Sleep()
		awaited, _ := b.Awaited()
		named := slices.Concat(awaited, b.Absent(1, 1))
		if c := b.Conflict(); c != nil {
			named = append(named, c.Rank)
		}
		for rank := range size {
			if because, stopped := b.StoppedBy(rank, 1); stopped {
				named = append(named, because)
			}
			if s := &b.slotsOf(1)[rank]; complete && (s.round.Load() == 0 || s.label != Label{}) {
				t.Errorf("the round is complete without rank %d", rank)
			}
		}
		if b.Stop(0); slices.ContainsFunc(named, func(rank int) bool { return rank < 0 || rank >= size }) {
			t.Errorf("it names the ranks %v", named)
		}
	})
}
