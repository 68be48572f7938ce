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
	for _, cost := range []time.Duration{10 * time.Microsecond, 3 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			const budget, connecting = 100 * time.Millisecond, time.Minute
			start, extra := time.Now(), connecting
			timing, err := Measure(Alone{}, WithoutData(func() error {
				time.Sleep(cost + extra)
				extra = 0
				return nil
			}), budget)
			if want := float64(cost.Microseconds()); err != nil || timing.Min != want || timing.Max != want {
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
