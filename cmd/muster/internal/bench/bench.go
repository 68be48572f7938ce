// Package bench times muster's own operations for the bench command, by the method
// of the module's internal/bench.
package bench

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"time"

	"github.com/muster/muster"
	method "github.com/muster/muster/internal/bench"
)

// Run measures one case. Every rank of the group must call it.
func Run(ctx context.Context, g *muster.Group, c method.Case, budget time.Duration) (r method.Result, err error) {
	team := group{ctx, g}
	if c.Op == "overlap" {
		r, err = team.overlap(c.Bytes, budget)
	} else {
		r.Timing, err = method.Measure(team, workloads[c.Op](team, c.Bytes), budget)
	}
	if r.Case = c; err != nil {
		return r, fmt.Errorf("%v: %w", c, err)
	}
	return r, nil
}

// MostResources is a collective that returns the largest of the ranks' own.
func MostResources(ctx context.Context, g *muster.Group) (*method.Resources, error) {
	own, err := method.ResourcesOf(os.Getpid())
	if err != nil {
		return nil, fmt.Errorf("reading memory and descriptors: %w", err)
	}
	most := []int64{own.PeakRSS, own.Descriptors}
	err = muster.AllReduce(ctx, g, most, muster.Max)
	return &method.Resources{PeakRSS: most[0], Descriptors: most[1]}, err
}

// Profile writes the CPU profile of run to a file in dir that is named for the rank.
func Profile(dir string, rank int, run func() error) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(dir, fmt.Sprint(rank, ".prof")))
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		err = run()
		pprof.StopCPUProfile()
	}
	return cmp.Or(err, file.Close())
}
