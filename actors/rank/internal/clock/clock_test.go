package clock_test

import (
	"testing"
	"time"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/actors/rank/internal/parttest"
)

func timers(s *parttest.Transcript) (a, b, c *clock.Timer) {
	began := s.Clock.Now()
	named := func(name string) *clock.Timer {
		return &clock.Timer{Fire: func() { s.Logf("%s at %v", name, s.Clock.Since(began)) }}
	}
	return named("a"), named("b"), named("c")
}

func TestTimersFireOnceInOrderOfTheirLastSetting(t *testing.T) {
	s := parttest.NewTranscript(t)
	a, b, c := timers(s)
	s.Clock.After(a, time.Second)
	s.Clock.After(b, 2*time.Second)
	s.Clock.After(c, 3*time.Second)
	s.Clock.After(a, 4*time.Second)
	s.Clock.Stop(b)
	s.Clock.Stop(b)
	s.Pass(time.Minute)
	s.Expect(`
		c at 3s
		a at 4s`)
	if a.IsSet() || b.IsSet() || !s.Clock.Next().IsZero() {
		t.Error("a timer is still set")
	}
}

func TestByOnlyHastensAndNotBeforeOnlyDelays(t *testing.T) {
	s := parttest.NewTranscript(t)
	a, b, c := timers(s)
	for _, wait := range []time.Duration{2 * time.Second, time.Second, 3 * time.Second, 2 * time.Second} {
		s.Clock.By(a, s.Clock.Now().Add(wait))
		s.Clock.NotBefore(b, wait)
	}
	s.Clock.By(a, time.Time{})
	s.Clock.By(c, time.Time{})
	s.Pass(time.Minute)
	s.Expect(`
		a at 1s
		b at 3s`)
}

func TestOnlyFireNextFiresAndOneAtATime(t *testing.T) {
	s := parttest.NewTranscript(t)
	a, b, c := timers(s)
	s.Clock.After(a, time.Second)
	s.Clock.After(b, 2*time.Second)
	s.Clock.After(c, 6*time.Second)
	s.Clock.Set(s.Clock.Now().Add(5 * time.Second))
	s.Expect("")
	s.Clock.FireNext()
	s.Expect("a at 5s")
	s.Clock.Stop(b) // as the work that follows a may do
	if s.Clock.FireNext() {
		t.Error("a timer has fired early")
	}
}
