package transfer

import (
	"math/rand/v2"
	"testing"
)

type sender struct {
	credit   credit
	account  account
	inFlight []int // lengths sent on credit
}

// Senders spend all that they are granted, at the worst moment, while the
// receiver also pulls whatever fits.
func TestReceiverStaysWithinItsBudget(t *testing.T) {
	eager := 0
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		limit, senders := 1<<(10+rng.IntN(14)), make([]sender, 1+rng.IntN(40))
		budget := newBudget(limit, len(senders))
		var held []int
		memory := 0
		hold := func(length int) {
			budget.Hold(length)
			held, memory = append(held, length), memory+costOf(length)
		}
		for range 2000 {
			s, length := &senders[rng.IntN(len(senders))], rng.IntN(limit>>rng.IntN(10))
			switch roll := rng.IntN(8); {
			case roll == 0 && len(held) > 0:
				budget.Release(held[0])
				held, memory = held[1:], memory-costOf(held[0])
			case roll < 3 && len(s.inFlight) > 0:
				budget.Spent(&s.account, s.inFlight[0])
				hold(s.inFlight[0])
				s.inFlight = s.inFlight[1:]
			case s.credit.Spend(length, false):
				s.inFlight = append(s.inFlight, length)
				eager++
			case roll == 3 && budget.Fits(length):
				hold(length)
			default:
				s.credit.Add(budget.TopUp(&s.account), 0)
			}
			if memory > limit {
				t.Fatalf("seed %d: the receiver holds %d bytes of %d", seed, memory, limit)
			}
		}
		for _, length := range held {
			budget.Release(length)
		}
		for length := 1; length < 2*limit; length += 1 + length/16 {
			if budget.MayFit(length) && !budget.Fits(length) {
				t.Fatalf("seed %d: %d bytes would wait for ever for room in an empty budget of %d", seed, length, limit)
			}
		}
	}
	if eager == 0 {
		t.Fatal("no message went on credit")
	}
}

func TestCollectiveCreditIsBoundedAndComesBack(t *testing.T) {
	const length = 1000
	var s sender
	sent := 0
	for ; s.credit.Spend(length, true); sent++ {
		if sent*length > 1<<20 {
			t.Fatal("a rank that runs ahead is never stopped")
		}
	}
	if s.credit.Spend(0, false) {
		t.Fatal("user data went on the credit of collectives")
	}
	for range sent {
		s.credit.Add(0, s.account.FreeCollective(length))
	}
	if sent == 0 || !s.credit.Spend(length, true) {
		t.Fatalf("no credit after the receiver has used all %d messages", sent)
	}
}
