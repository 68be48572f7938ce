// Package monitor serves a whole job's metrics to Prometheus. What has happened comes
// from the job's history, and what the ranks do from its root.
package monitor

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/internal/inspect"
	"github.com/muster/muster/internal/series"
	"github.com/muster/muster/messages"
)

const (
	// A scrape waits rankWait for ranks, and rootWait in all.
	rankWait = time.Second
	rootWait = 3 * time.Second
	// fresh is how long one answer of the root serves, which spares the job a storm of scrapes.
	fresh = time.Second
)

var states = []messages.RankState{
	messages.RankMissing, messages.RankJoining, messages.RankRunning, messages.RankWaiting, messages.RankPoisoned,
	messages.RankSilent, messages.RankLost, messages.RankClosed, messages.RankVacant,
}

// Job is the prometheus.Collector of a job.
type Job struct {
	rootUp, spares, ranks, restartsTotal *prometheus.Desc

	losses   *prometheus.CounterVec
	recovery prometheus.Histogram
	root     atomic.Pointer[inspect.Job]

	mu       sync.Mutex // never held for long, since the supervisor's events take it
	told     progress
	restarts int

	asking  sync.Mutex
	askedAt time.Time
	report  *messages.Report // nil if the root did not answer
	seen    progress
	calls   calls
}

// progress is the latest epoch that one source knows the size of.
type progress struct {
	epoch uint64
	size  int
}

// NewJob returns a collector that knows nothing yet.
func NewJob() *Job {
	j := &Job{
		rootUp:        prometheus.NewDesc("muster_root_up", "Whether the job's root has answered this scrape.", nil, nil),
		spares:        prometheus.NewDesc("muster_spares", "Number of processes that wait for a seat.", nil, nil),
		ranks:         prometheus.NewDesc("muster_ranks", "Number of seats in each state of muster status.", []string{"state"}, nil),
		restartsTotal: prometheus.NewDesc("muster_restarts_total", "Restarts that have counted against --max-restarts.", nil, nil),
		losses: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "muster_losses_total", Help: "Processes that have failed, by cause.",
		}, []string{"cause"}),
		recovery: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "muster_recovery_seconds", Help: "Time from the news that an epoch has failed until the next has formed.",
			Buckets: []float64{.01, .03, .1, .3, 1, 3, 10, 30, 100, 300, 1000},
		}),
	}
	for _, cause := range history.Causes() {
		j.losses.WithLabelValues(string(cause)) // or increase() would miss the first
	}
	return j
}

// SetRoot says where to ask about the ranks.
func (j *Job) SetRoot(root inspect.Job) { j.root.Store(&root) }

// Observe takes in an event of the job's history. It does not block.
func (j *Job) Observe(e history.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if e.Restarts != nil {
		j.restarts = max(j.restarts, *e.Restarts)
	}
	switch {
	case e.Kind == history.Loss:
		if !slices.Contains(history.Causes(), e.Cause) {
			e.Cause = history.Unknown
		}
		j.losses.WithLabelValues(string(e.Cause)).Inc()
	case e.Size > 0 && (e.Kind != history.Begin || e.Epoch == 0):
		j.told = progress{max(j.told.epoch, e.Epoch), e.Size}
	}
	if e.RecoverySeconds > 0 {
		j.recovery.Observe(e.RecoverySeconds)
	}
}

// Describe implements prometheus.Collector.
func (j *Job) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{series.Epoch, series.Size, j.rootUp, j.spares, j.ranks, j.restartsTotal} {
		to <- desc
	}
	j.losses.Describe(to)
	j.recovery.Describe(to)
	series.DescribeCalls(to)
}

// Collect implements prometheus.Collector.
func (j *Job) Collect(to chan<- prometheus.Metric) {
	j.asking.Lock()
	defer j.asking.Unlock()
	if time.Since(j.askedAt) >= fresh {
		j.ask()
		j.askedAt = time.Now()
	}
	j.mu.Lock()
	latest, restarts := j.told, j.restarts
	j.mu.Unlock()
	if j.seen.epoch > latest.epoch {
		latest = j.seen
	}
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	gauge(series.Epoch, int(latest.epoch))
	gauge(series.Size, latest.size)
	to <- prometheus.MustNewConstMetric(j.restartsTotal, prometheus.CounterValue, float64(restarts))
	j.losses.Collect(to)
	j.recovery.Collect(to)
	j.calls.collect(to)
	if j.report == nil {
		gauge(j.rootUp, 0)
		return
	}
	gauge(j.rootUp, 1)
	gauge(j.spares, len(j.report.Spares))
	counts := countStates(j.report)
	for _, state := range states {
		gauge(j.ranks, counts[state], string(state))
	}
}

func (j *Job) ask() {
	j.report = nil
	root := j.root.Load()
	if root == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), rootWait)
	defer cancel()
	snapshot, err := root.Status(ctx, inspect.Details{Totals: true, Within: rankWait})
	if err != nil {
		return // muster_root_up says so
	}
	j.report = snapshot.Report
	j.calls.update(j.report.Ranks, snapshot.Stats)
	// While the next epoch forms, its newcomers look like members of the last.
	if forming := j.report.State == messages.JobForming; j.report.Epoch > j.seen.epoch || !forming {
		counts := countStates(j.report)
		j.seen = progress{j.report.Epoch, len(j.report.Ranks) - counts[messages.RankVacant]}
		if !forming {
			j.seen.size -= counts[messages.RankJoining] // they wait for AllowResize
		}
	}
}

func countStates(report *messages.Report) map[messages.RankState]int {
	counts := map[messages.RankState]int{}
	for _, rank := range report.Ranks {
		counts[rank.State]++
	}
	return counts
}
