package bench

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster/muster"
)

// Report is the outcome of a run, as `muster bench --json` prints it.
type Report struct {
	Ranks int `json:"ranks"`
	Hosts int `json:"hosts"`
	// UnixSockets is true if ranks on one machine were allowed to use them.
	UnixSockets bool     `json:"unix_sockets"`
	Results     []Result `json:"results"`
	// Resources are those of the rank that holds the most.
	Resources *Resources `json:"resources,omitempty"`
}

// Result is the timing of one case.
type Result struct {
	Case
	Timing
}

// Run measures one case. Every rank of the group must call it.
func Run(ctx context.Context, g *muster.Group, c Case, budget time.Duration) (Result, error) {
	team := group{ctx, g}
	timing, err := Measure(team, team.workload(c), budget)
	if err != nil {
		return Result{}, fmt.Errorf("%v: %w", c, err)
	}
	return Result{c, timing}, nil
}

// Resources are what a process holds.
type Resources struct {
	// PeakRSS includes the pages of the executable, which processes share.
	PeakRSS     int64 `json:"peak_rss_bytes"`
	Descriptors int64 `json:"descriptors"`
}

// ResourcesOf reads a process's from /proc.
func ResourcesOf(pid int) (Resources, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Resources{}, err
	}
	status, err := proc.NewStatus()
	if err != nil {
		return Resources{}, err
	}
	descriptors, err := proc.FileDescriptorsLen()
	return Resources{int64(status.VmHWM), int64(descriptors)}, err
}

// MostResources is a collective that returns the largest of the ranks' own.
func MostResources(ctx context.Context, g *muster.Group) (*Resources, error) {
	own, err := ResourcesOf(os.Getpid())
	if err != nil {
		return nil, fmt.Errorf("reading memory and descriptors: %w", err)
	}
	most := []int64{own.PeakRSS, own.Descriptors}
	err = muster.AllReduce(ctx, g, most, muster.Max)
	return &Resources{most[0], most[1]}, err
}
