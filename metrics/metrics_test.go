package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/muster/muster"
	"github.com/muster/muster/metrics"
	"github.com/muster/muster/mustertest"
)

// scrape returns the value of each series, once Prometheus's linter has passed them.
func scrape(t *testing.T, registry *prometheus.Registry) map[string]float64 {
	t.Helper()
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]float64{}
	if len(families) == 0 {
		return values
	}
	if problems, err := promlint.NewWithMetricFamilies(families).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("the linter says %v: %v", problems, err)
	}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			name := []string{family.GetName()}
			for _, label := range m.GetLabel() {
				name = append(name, label.GetName()+"="+label.GetValue())
			}
			values[strings.Join(name, " ")] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	return values
}

func TestCollectorFollowsARankThroughItsEpochs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var collector metrics.Collector
		registry := prometheus.NewPedanticRegistry()
		registry.MustRegister(&collector)
		if got := scrape(t, registry); len(got) > 0 {
			t.Errorf("before any group it has %v", got)
		}
		job := mustertest.Start(t, mustertest.Config{Size: 2, Main: func(ctx context.Context, cfg muster.Config) error {
			return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
				if g.Rank() == 1 {
					collector.Observe(g)
				} else {
					time.Sleep(2 * time.Second)
				}
				err := muster.AllReduce(ctx, g, make([]float32, 4), muster.Sum)
				if err == nil && g.Epoch() == 1 {
					if g.Rank() == 0 {
						time.Sleep(time.Second)
						return errors.New("the first process fails")
					}
					<-ctx.Done()
				}
				return err
			})
		}})
		if err := job.Wait(); err != nil {
			t.Fatal(err)
		}
		got := scrape(t, registry)
		for name, want := range map[string]string{
			"muster_epoch": "2.0", "muster_size": "2.0",
			"muster_calls_total op=all-reduce rank=1":             "2.0",
			"muster_call_bytes_total op=all-reduce rank=1":        "32.0",
			"muster_call_wait_seconds_total op=all-reduce rank=1": "4.0",
		} {
			if fmt.Sprintf("%.1f", got[name]) != want {
				t.Errorf("%s is not %s in %v", name, want, got)
			}
		}
	})
}

func ExampleCollector() {
	var collector metrics.Collector
	registry := prometheus.NewRegistry() // serve it with promhttp.HandlerFor
	registry.MustRegister(&collector)

	err := muster.Run(context.Background(), muster.Config{Size: 1, HostRoot: true}, func(ctx context.Context, g *muster.Group) error {
		collector.Observe(g)
		return g.Barrier(ctx)
	})
	if err != nil {
		fmt.Println(err)
	}

	families, _ := registry.Gather()
	for _, family := range families {
		fmt.Println(family.GetName())
	}
	// Output:
	// muster_call_bytes_total
	// muster_call_wait_seconds_total
	// muster_calls_total
	// muster_epoch
	// muster_size
}
