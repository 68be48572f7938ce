package restart

import (
	"math/rand/v2"
	"testing"
	"time"
)

var start = time.Unix(1e9, 0)

func TestWhichFailuresFollowFromAnIncident(t *testing.T) {
	b := New(Limits{Restarts: 3}, 0, start)
	check := func(what string, attempt int, after time.Duration, want bool) {
		t.Helper()
		if b.Follows(attempt, start.Add(after)) != want {
			t.Errorf("%s: Follows is %v", what, !want)
		}
	}
	check("the first failure", 0, 0, false)
	b.Charge(start)
	check("a second, at once", 0, time.Second, true)
	check("a second, much later and with no group", 0, Aftermath, false)
	check("a replacement", 1, time.Second, false)
	b.Formed()
	check("after the group has formed", 0, time.Second, false)
	b.Charge(start)
	check("a member of a group that notices late", 0, time.Hour, true)
}

func TestWindowAndSpentRestarts(t *testing.T) {
	b := New(Limits{Restarts: 2, Window: time.Minute}, 1, start)
	for _, step := range []struct {
		at   time.Duration
		want bool
	}{{30 * time.Second, true}, {59 * time.Second, false}, {60 * time.Second, true}, {61 * time.Second, false}} {
		if b.Charge(start.Add(step.at)) != step.want {
			t.Errorf("at %v, Charge is %v", step.at, !step.want)
		}
	}
	if b.Attempt() != 3 {
		t.Errorf("attempt %d, want 3", b.Attempt())
	}
}

func TestBackoffIsForTheSameMemberOnly(t *testing.T) {
	b := New(Limits{Backoff: time.Second}, 0, start)
	now := start
	for i, step := range []struct{ rank, lived, want int }{
		{0, 0, 0}, {0, 1, 1}, {0, 1, 2}, {1, 1, 0}, {0, 1, 0}, {0, 60, 0},
		{0, 1, 1}, {0, 1, 2}, {0, 1, 4}, {0, 1, 8}, {0, 1, 16}, {0, 1, 32}, {0, 1, 64}, {0, 1, 64},
	} {
		now = now.Add(time.Duration(step.lived) * time.Second)
		delay := b.Delay(step.rank, now)
		if delay != time.Duration(step.want)*time.Second {
			t.Errorf("step %d: delay %v, want %ds", i, delay, step.want)
		}
		now = now.Add(delay)
	}
}

func TestFreeRestartsAreBounded(t *testing.T) {
	const size, limit = 5, 4
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		b := New(Limits{Restarts: limit}, 0, start)
		var attempts [size]int
		for restarts, now := 0, start; ; restarts++ {
			if restarts > size*limit {
				t.Fatalf("seed %d: %d restarts for %d incidents", seed, restarts, limit)
			}
			if random.IntN(8) == 0 {
				b.Formed()
			}
			now = now.Add(time.Duration(random.IntN(2000)) * time.Millisecond)
			rank := random.IntN(size)
			if !b.Follows(attempts[rank], now) && !b.Charge(now) {
				break
			}
			attempts[rank] = b.Attempt()
		}
	}
}
