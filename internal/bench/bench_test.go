package bench

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestParseCases(t *testing.T) {
	got, err := ParseCases("barrier, allgather:64KiB")
	if want := []Case{{"barrier", 0}, {"allgather", 65536}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if sweep, err := ParseCases("broadcast"); err != nil || len(sweep) != 7 || sweep[6].String() != "broadcast 2 MiB" {
		t.Errorf("the sweep is %v, %v", sweep, err)
	}
	for _, bad := range []string{"", "scan", "barrier:8", "broadcast:", "broadcast:0", "broadcast:7", "broadcast:-8", "broadcast:2GiB"} {
		if cases, err := ParseCases(bad); err == nil {
			t.Errorf("%q gave %v", bad, cases)
		}
	}
}

func TestMeasureLeavesOutWarmUpAndKeepsToItsTime(t *testing.T) {
	for _, cost := range []time.Duration{300 * time.Nanosecond, 10 * time.Microsecond, 3 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			const budget, connecting = 10 * time.Millisecond, time.Minute
			start, extra := time.Now(), connecting
			timing, err := Measure(Alone{}, WithoutData(func() error {
				time.Sleep(cost + extra)
				extra = 0
				return nil
			}), budget)
			if want := cost.Seconds() * 1e6; err != nil || timing.Min < want*0.999999 || timing.Max > want*1.000001 {
				t.Errorf("a step of %v measured %+v, %v", cost, timing, err)
			}
			if took := time.Since(start) - connecting; took > 2*max(budget, cost) {
				t.Errorf("measuring a step of %v took %v", cost, took)
			}
		})
	}
}

func TestDamageToAnyWordIsCaught(t *testing.T) {
	const bytes = 4 * WordSize
	for damaged := range bytes {
		var sent []byte
		send := func(buf []byte) error {
			sent = slices.Clone(buf)
			return nil
		}
		recv := func(buf []byte) error {
			SetStamp(sent, 1, 0)
			copy(buf, sent)
			buf[damaged]++
			return nil
		}
		if _, err := batch(Alone{}, RoundTrip(0, bytes, send, recv), 0, 1); err == nil || !strings.Contains(err.Error(), "wrong result") {
			t.Errorf("damage to byte %d gave %v", damaged, err)
		}
	}
}

func TestBatchKeepsToMaxSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := WithoutData(func() error {
			time.Sleep(time.Microsecond)
			return nil
		})
		longest := 0
		w.MaxSteps, w.Check = 100, func(_ uint64, steps int) error {
			longest = max(longest, steps)
			return nil
		}
		if timing, err := Measure(Alone{}, w, 10*time.Millisecond); err != nil || longest != 100 || timing.Median != 1 {
			t.Errorf("got %+v, %v, from batches of up to %d", timing, err, longest)
		}
	})
}

// An allocation would be a tenth of the fastest operations, and the other libraries'
// harness makes none.
func TestStepAllocatesNothing(t *testing.T) {
	echo := func(buf []byte) error {
		SetStamp(buf, 1, 7)
		return nil
	}
	w := RoundTrip(0, WordSize, echo, echo)
	var err error
	if allocations := testing.AllocsPerRun(10, func() { err = w.Step(7) }); allocations > 0 || err != nil {
		t.Errorf("a step made %v allocations, and gave %v", allocations, err)
	}
}
