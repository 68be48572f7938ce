// Scale measures muster with many ranks, many messages and long waits, over real
// sockets, and prints Markdown. Run it with `make bench-scale`, which builds the
// muster command beside it. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	own, shared, waiting, busy int
	messages, computed         int
	idleTime, busyTime         time.Duration
}

var parts = map[string]func(options, context.Context) error{
	"own":       options.ownEndpoints,
	"shared":    options.sharedEndpoints,
	"unmatched": options.unmatchedMessages,
	"idle":      options.idleRanks,
	"busy":      options.busyRanks,
	"computed":  options.computedCosts,
}

func main() {
	log.SetFlags(0)
	run := measure
	if os.Getenv(workerVar) != "" {
		run = work
	}
	if err := run(); err != nil {
		log.Fatalf("scale: %v", err)
	}
}

func measure() error {
	var o options
	chosen := flag.String("parts", "own,shared,unmatched,idle,busy,computed", "what to measure")
	flag.IntVar(&o.own, "own", 4096, "ranks with an endpoint each, 256 to a process")
	flag.IntVar(&o.shared, "shared", 65536, "ranks that share endpoints, 1024 to a process")
	flag.IntVar(&o.messages, "unmatched", 1_000_000, "unmatched messages")
	flag.IntVar(&o.waiting, "idle", 63, "processes that wait for one more")
	flag.DurationVar(&o.idleTime, "idle-time", 10*time.Second, "how long they wait")
	flag.IntVar(&o.busy, "busy", 128, "processes that compute without pause")
	flag.DurationVar(&o.busyTime, "busy-time", time.Minute, "how long they compute")
	flag.IntVar(&o.computed, "computed", 100_000, "ranks in the job that is only computed")
	flag.Parse()
	if flag.NArg() > 0 || min(o.own, o.shared) < 20 || min(o.messages, o.computed, o.waiting, o.busy) < 1 || min(o.idleTime, o.busyTime) <= 0 {
		return errors.New("want only flags, all positive, with -own and -shared at least 20")
	}
	names := strings.Split(*chosen, ",")
	if i := slices.IndexFunc(names, func(name string) bool { return parts[name] == nil }); i >= 0 {
		return fmt.Errorf("%q is not one of %s", names[i], flag.Lookup("parts").DefValue)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var errs []error
	for _, name := range names {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Minute+2*o.idleTime+o.busyTime)
		if err := parts[name](o, ctx); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, errors.Join(err, ctx.Err())))
		}
		cancel()
	}
	return errors.Join(errs...)
}
