package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/bench/internal/markdown"
	"github.com/muster/muster/internal/bench"
)

// maxIdle is the percentage of a core that a waiting rank may use.
const maxIdle = 0.5

func (o options) idleRanks(ctx context.Context) error {
	return withJob(ctx, layout{Size: o.waiting + 1, PerProcess: 1, OneHost: true}, func(j *job) error {
		waiting, last := j.workers[:o.waiting], j.workers[o.waiting:]
		markdown.Table(fmt.Sprintf("%d ranks wait for the last, for %v", o.waiting, o.idleTime),
			"waiting in", "% of a core, median", "busiest rank", "target")
		for _, step := range []func() error{
			func() error { return tell(waiting, "form") },
			func() error { return o.printCPU("join", waiting) },
			func() error { return tell(last, "form") },
			j.await,
			func() error { return j.do("hang") },
			func() error { return o.printCPU("barrier", waiting) },
		} {
			if err := step(); err != nil {
				return err
			}
		}
		return j.do("abort")
	})
}

func (o options) printCPU(name string, workers []*process) error {
	time.Sleep(settle)
	before, err := cpuSeconds(workers)
	if err != nil {
		return err
	}
	time.Sleep(o.idleTime)
	percents, err := cpuSeconds(workers)
	if err != nil {
		return err
	}
	for i := range percents {
		percents[i] = 100 * (percents[i] - before[i]) / o.idleTime.Seconds()
	}
	most := slices.Max(percents)
	markdown.Row(name, markdown.Number(bench.Median(percents)), markdown.Number(most), markdown.Target(fmt.Sprint(maxIdle), most <= maxIdle))
	return nil
}

// cpuSeconds adds up the scheduler's account of each thread, which is in
// nanoseconds. A process's own is in ticks, too coarse for an idle one.
func cpuSeconds(workers []*process) ([]float64, error) {
	seconds := make([]float64, len(workers))
	for i, w := range workers {
		threads, err := procfs.AllThreads(w.Process.Pid)
		if err != nil {
			return nil, err
		}
		for _, thread := range threads {
			stat, err := thread.Schedstat()
			if err != nil {
				return nil, err
			}
			seconds[i] += time.Duration(stat.RunningNanoseconds).Seconds()
		}
	}
	return seconds, nil
}

func (o options) busyRanks(ctx context.Context) error {
	return withJob(ctx, layout{Size: o.busy, PerProcess: 1}, func(j *job) error {
		if err := j.do("form"); err != nil {
			return err
		}
		if err := j.do("spin " + o.busyTime.String()); err != nil {
			return err
		}
		markdown.Table("Busy ranks", "processes", "computing for", "outcome")
		markdown.Row(fmt.Sprint(o.busy), o.busyTime.String(), "nobody was accused, and the next barrier passed")
		return nil
	})
}
