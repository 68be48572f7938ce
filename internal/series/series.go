// Package series describes the metrics that a launcher serves for a whole job and a
// program for its own rank, so that one dashboard fits both.
package series

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster/muster/messages"
)

// The gauges of a job.
var (
	Epoch = prometheus.NewDesc("muster_epoch", "Number of the latest epoch, which is how often the job has formed.", nil, nil)
	Size  = prometheus.NewDesc("muster_size", "Number of ranks in the latest epoch.", nil, nil)
)

var (
	labels = []string{"rank", "op"}
	calls  = prometheus.NewDesc("muster_calls_total", "Calls that a rank has ended, failed ones included.", labels, nil)
	bytes  = prometheus.NewDesc("muster_call_bytes_total", "Data that a rank's calls gave or got, whichever was larger.", labels, nil)
	waited = prometheus.NewDesc("muster_call_wait_seconds_total", "Time that a rank has waited in the calls that it has ended.", labels, nil)
)

// DescribeCalls sends the descriptions of what CollectCalls does.
func DescribeCalls(to chan<- *prometheus.Desc) {
	to <- calls
	to <- bytes
	to <- waited
}

// CollectCalls sends three counters for each operation. Rank is their label, in UTF-8:
// a seat's number, or a name for several whose stats have been summed.
func CollectCalls(to chan<- prometheus.Metric, rank string, stats map[string]messages.OpStats) {
	for op, s := range stats {
		to <- prometheus.MustNewConstMetric(calls, prometheus.CounterValue, float64(s.Calls), rank, op)
		to <- prometheus.MustNewConstMetric(bytes, prometheus.CounterValue, float64(s.Bytes), rank, op)
		to <- prometheus.MustNewConstMetric(waited, prometheus.CounterValue, s.Time.Seconds(), rank, op)
	}
}
