// Compare times muster beside Open MPI, Gloo, a net.Conn and a tls.Conn, in turns, and
// prints the ratios as Markdown. Run it with `make bench`, which builds the
// programs that it expects beside itself. docs/performance.md has the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/internal/bench"
)

const (
	allPeers  = "muster,muster-tcp,mpi-tcp,mpi-shm,gloo,net.Conn,muster-tls,tls.Conn"
	allParts  = "collectives,launch,roundtrip,overlap,resources"
	chartPath = "docs/performance.svg"
)

// A plan is what to measure.
type plan struct {
	launcher
	sizes        []int
	cases        []bench.Case
	peers, parts []string
	rounds       int
	chart        string
}

func main() {
	log.SetFlags(0)
	run := compare
	if os.Getenv(connRankVar) != "" {
		run = connRank
	}
	if err := run(); err != nil {
		log.Fatalf("compare: %v", err)
	}
}

func compare() error {
	p, err := parseFlags()
	if err != nil {
		return err
	}
	if err := requireLoopbackOnly(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	r, err := p.measure(ctx) // a failed job leaves a gap in the tables
	r.print(p)
	if p.chart != "" && err == nil {
		return os.WriteFile(p.chart, r.draw(p), 0o644)
	}
	return err
}

func parseFlags() (p plan, err error) {
	sizes := flag.String("n", "2,8,32,128", "the numbers of ranks")
	ops := flag.String("ops", "", "the collectives, as for muster bench (default all that have targets)")
	peers := flag.String("peers", allPeers, "whom to time")
	parts := flag.String("parts", "", "what to measure (default "+allParts+"; with -ops, only the first)")
	flag.IntVar(&p.rounds, "rounds", 3, "how many turns each peer gets")
	flag.DurationVar(&p.budget, "time", 300*time.Millisecond, "how long to time each operation in a turn")
	flag.StringVar(&p.chart, "svg", "", "where to draw the chart (default "+chartPath+", in a run with no flags)")
	flag.StringVar(&p.profiles, "profile", "", "a directory for the CPU profiles of muster's ranks, from each job's last round")
	flag.Parse()
	if *ops != "" {
		*parts = cmp.Or(*parts, "collectives")
	}
	if flag.NFlag() == 0 {
		p.chart = chartPath
	}
	if flag.NArg() > 0 || p.rounds < 1 || p.budget < time.Millisecond {
		return p, errors.New("want only flags, with -rounds at least 1 and -time at least 1ms")
	}
	for item := range strings.SplitSeq(*sizes, ",") {
		n, err := strconv.Atoi(item)
		if err != nil || n < 2 || n > 1024 {
			return p, fmt.Errorf("-n: %q is not a number from 2 to 1024", item)
		}
		p.sizes = append(p.sizes, n)
	}
	var errs [4]error
	p.cases, errs[0] = bench.ParseCases(cmp.Or(*ops, bench.Collectives+","+bench.Typed))
	p.peers, errs[1] = choose(*peers, allPeers)
	p.parts, errs[2] = choose(cmp.Or(*parts, allParts), allParts)
	p.self, errs[3] = os.Executable()
	p.bin = filepath.Dir(p.self)
	return p, errors.Join(errs[:]...)
}

func choose(list, from string) ([]string, error) {
	chosen := strings.Split(list, ",")
	for _, name := range chosen {
		if !slices.Contains(strings.Split(from, ","), name) {
			return nil, fmt.Errorf("%q is not one of %s", name, from)
		}
	}
	return chosen, nil
}

func requireLoopbackOnly() error {
	interfaces, err := net.Interfaces()
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("%s is up, and MPI would listen on it: use make bench, which isolates the network", i.Name)
		}
	}
	return err
}
