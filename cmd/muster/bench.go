package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/muster/muster"
	"github.com/muster/muster/cmd/muster/internal/bench"
	method "github.com/muster/muster/internal/bench"
)

type benchOptions struct {
	ops, profile         string
	time                 time.Duration
	ranksPerHost         int
	tcp, resources, json bool
}

func newBenchCommand() *cobra.Command {
	var o benchOptions
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Time the collectives, as one rank of a job",
		Long: `Time the collectives and check their results. Start one for each rank, with
the same flags, under any launcher. Rank 0 prints.

The operations are barrier, split, and these, which take a size as in allgather:64KiB
and without one sweep from 8 B to 2 MiB:

  broadcast, allreduce, reduce, reducescatter       of a buffer of that size
  allgather, allgatherv, gather, scatter, alltoall  of parts of that size
  roundtrip                                         between ranks 0 and 1
  overlap                                           all-reduces while rank 0 computes

The list "none" only forms the group and passes a barrier.`,
		Example: "  muster run -n 8 -- muster bench\n  srun muster bench --ops barrier,allreduce --json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.ops, "ops", method.Collectives+","+method.Typed+","+method.RoundTrips, "the `LIST` of operations")
	flags.DurationVar(&o.time, "time", 500*time.Millisecond, "how long to time each operation")
	flags.BoolVar(&o.tcp, "tcp", false, "use TCP within a machine too, not Unix sockets and shared memory")
	flags.IntVar(&o.ranksPerHost, "ranks-per-host", 0, "claim that each `K` ranks are a host of their own")
	flags.BoolVar(&o.resources, "resources", false, "add the largest rank's peak memory and descriptors (Linux)")
	flags.StringVar(&o.profile, "profile", "", "write each rank's CPU profile to `DIR`/RANK.prof")
	flags.BoolVar(&o.json, "json", false, "print one line of JSON")
	return cmd
}

func (o benchOptions) run(cmd *cobra.Command) error {
	cfg, err := o.config()
	if err != nil {
		return err
	}
	cases, err := method.ParseCases(o.ops)
	if err != nil {
		return err
	}
	if !cmd.Flags().Changed("ops") {
		cases = slices.DeleteFunc(cases, func(c method.Case) bool { return c.Fits(cfg.Size) != nil })
	}
	for _, c := range cases {
		if err := c.Fits(cfg.Size); err != nil {
			return err
		}
	}
	g, err := muster.Join(cmd.Context(), cfg)
	if err != nil {
		return err
	}
	table := io.Discard
	if g.Rank() == 0 && !o.json {
		table = cmd.OutOrStdout()
	}
	report := method.Report{Ranks: g.Size(), Hosts: countHosts(g), UnixSockets: runtime.GOOS == "linux" && !cfg.Net.TCPOnly}
	measure := func() error { return o.measure(cmd.Context(), g, cases, &report, table) }
	if o.profile == "" {
		err = measure()
	} else {
		err = bench.Profile(o.profile, g.Rank(), measure)
	}
	if err != nil {
		g.Abort(err)
	}
	if err = cmp.Or(err, g.Close()); err != nil || g.Rank() != 0 || !o.json {
		return err
	}
	return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
}

func (o benchOptions) config() (muster.Config, error) {
	switch {
	case o.time <= 0:
		return muster.Config{}, errors.New("--time must be positive")
	case o.ranksPerHost < 0:
		return muster.Config{}, errors.New("--ranks-per-host must not be negative")
	}
	cfg, err := muster.FromEnv()
	cfg.Net.TCPOnly = cfg.Net.TCPOnly || o.tcp
	if o.ranksPerHost > 0 {
		cfg.Host = fmt.Sprintf("host-%d", cfg.Rank/o.ranksPerHost)
	}
	return cfg, err
}

// measure prints each row as soon as it is known, since a run can be long.
func (o benchOptions) measure(ctx context.Context, g *muster.Group, cases []method.Case, report *method.Report, table io.Writer) (err error) {
	sockets := "TCP only"
	if report.UnixSockets {
		sockets = "Unix sockets and shared memory within a machine"
	}
	fmt.Fprintf(table, "# ranks: %d, hosts: %d, %s\n", report.Ranks, report.Hosts, sockets)
	fmt.Fprintf(table, "%-13s %9s %13s %13s %13s %11s\n", "# operation", "size", "median (us)", "min (us)", "max (us)", "iterations")
	report.Results = []method.Result{}
	for _, c := range cases {
		r, err := bench.Run(ctx, g, c, o.time)
		if err != nil {
			return err
		}
		report.Results = append(report.Results, r)
		fmt.Fprintf(table, "%-13s %9s %13.3f %13.3f %13.3f %11d\n", r.Op, cmp.Or(r.Size(), "-"), r.Median, r.Min, r.Max, r.Iterations)
		if r.Longer() > 0 {
			fmt.Fprintf(table, "# alone, the transfer takes %.1f and the computing %.1f; both take %.2f times the longer\n",
				r.Transfer, r.Compute, r.Median/r.Longer())
		}
	}
	if o.resources {
		if report.Resources, err = bench.MostResources(ctx, g); err != nil {
			return err
		}
		fmt.Fprintf(table, "# the most that a rank holds: %s, %d descriptors\n",
			humanize.IBytes(uint64(report.Resources.PeakRSS)), report.Resources.Descriptors)
	}
	return g.Barrier(ctx)
}

func countHosts(g *muster.Group) int {
	hosts := map[string]bool{}
	for rank := range g.Size() {
		hosts[g.Member(rank).Host] = true
	}
	return len(hosts)
}
