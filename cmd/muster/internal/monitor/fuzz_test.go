package monitor

import (
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/messages"
)

// FuzzCounters takes five bytes for what each of two seats says at each scrape. No counter
// falls or vanishes, and Prometheus's own checks pass.
func FuzzCounters(f *testing.F) {
	f.Add([]byte{1, 4, 9, 9, 9, 2, 4, 5, 5, 5, 0, 0, 0, 0, 0, 1, 4, 10, 8, 9, 2, 31, 1, 1, 1, 1, 4, 0, 0, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		job := NewJob()
		registry := prometheus.NewPedanticRegistry()
		registry.MustRegister(job)
		last := map[string]float64{}
		for said := range slices.Chunk(data[:min(len(data)/10, 16)*10], 10) {
			ranks := []messages.RankStatus{{PID: int(said[0] % 4)}, {PID: int(said[5] % 4)}}
			for seat := range ranks {
				if ranks[seat].PID == 0 {
					ranks[seat].State = messages.RankVacant
				}
			}
			job.calls.update(ranks, func(seat int) stats {
				s := said[5*seat:]
				if s[1] == 0 { // it is silent
					return nil
				}
				return tally.ByName([]tally.Total{{Op: tally.Op(s[1] % tally.MaxOps), Calls: uint64(s[2]), Bytes: uint64(s[3]), Waited: time.Duration(s[4])}})
			})
			families, err := registry.Gather()
			must(t, err)
			if problems, err := promlint.NewWithMetricFamilies(families).Lint(); err != nil || len(problems) > 0 {
				t.Fatalf("the linter says %v: %v", problems, err)
			}
			now := map[string]float64{}
			for _, family := range families {
				for _, m := range family.GetMetric() {
					name := family.GetName()
					for _, label := range m.GetLabel() {
						name += " " + label.GetValue()
					}
					now[name] = m.GetCounter().GetValue()
				}
			}
			for name, before := range last {
				if value, found := now[name]; !found || value < before {
					t.Fatalf("%s goes from %v to %v", name, before, value)
				}
			}
			last = now
		}
	})
}
