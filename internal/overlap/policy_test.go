package overlap

import (
	"testing"
	"time"
)

// step starts a request and waits for it after a while. It reports whether the
// request had a second thread.
func (p *policy) step(computing time.Duration) bool {
	now := time.Unix(1, 0)
	p.started(now)
	had := p.wanted
	p.beginWait(now.Add(computing))
	p.finished()
	p.endWait()
	return had
}

func TestThreadStaysBetweenStepsAndGoesAfterTheLast(t *testing.T) {
	var p policy
	for i := range 2 * habit {
		if !p.step(time.Millisecond) || !p.check() || !p.wanted {
			t.Fatalf("step %d lacks its thread", i)
		}
	}
	if again := p.check(); again || p.wanted {
		t.Errorf("an idle process goes on checking (%t) or keeps its thread (%t)", again, p.wanted)
	}
}

func TestCallerThatAlwaysWaitsAtOnceGetsNoThread(t *testing.T) {
	var p policy
	for i := range 2 * habit {
		if had := p.step(time.Microsecond); had != (i < habit) {
			t.Fatalf("step %d has a thread: %t", i, had)
		}
	}
	if p.step(time.Millisecond); p.step(time.Microsecond) {
		t.Error("one late wait has broken the habit")
	}
	if p.step(time.Millisecond); !p.step(time.Millisecond) {
		t.Error("a caller that has taken to computing gets no thread")
	}
}

func TestRequestLeftAloneGetsItsThreadAtTheNextCheck(t *testing.T) {
	p := policy{promptWaits: habit}
	p.started(time.Unix(1, 0))
	if p.check(); !p.wanted {
		t.Error("it has none")
	}
	if again := p.check(); again || !p.wanted {
		t.Errorf("a long request is checked on for ever (%t), or keeps its thread (%t)", again, p.wanted)
	}
}
