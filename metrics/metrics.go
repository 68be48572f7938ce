// Package metrics lets a program serve its own rank's statistics to Prometheus, under
// the names that "muster run --metrics" uses for a whole job.
package metrics

import (
	"strconv"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/series"
)

// Collector is a [prometheus.Collector] of one rank: the epoch and size of its group,
// and its [muster.Group.Stats] with its seat as the label "rank". Register it once, and
// call Observe in each epoch. Its zero value is ready, and has no series until then.
//
// A scrape waits for no rank. Several ranks in one process each need a Collector, and a
// label of their own from [prometheus.WrapRegistererWith], other than "rank" and "op".
type Collector struct {
	group atomic.Pointer[muster.Group]
}

// Observe makes the collector report on a world group, in place of the one before.
func (c *Collector) Observe(g *muster.Group) { c.group.Store(g) }

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(to chan<- *prometheus.Desc) {
	to <- series.Epoch
	to <- series.Size
	series.DescribeCalls(to)
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(to chan<- prometheus.Metric) {
	g := c.group.Load()
	if g == nil {
		return
	}
	to <- prometheus.MustNewConstMetric(series.Epoch, prometheus.GaugeValue, float64(g.Epoch()))
	to <- prometheus.MustNewConstMetric(series.Size, prometheus.GaugeValue, float64(g.Size()))
	series.CollectCalls(to, strconv.Itoa(g.Member(g.Rank()).Rank), g.Stats())
}
