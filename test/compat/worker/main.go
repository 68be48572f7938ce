// Worker is a rank that checks every call of the first release. The tests build
// it against both releases, so it uses nothing that came later.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/muster/muster"
)

var (
	perHost = flag.Int("per-host", 0, "claim that each `K` ranks are a host")
	victim  = flag.Int("victim", -1, "the `RANK` that is killed in epoch 1")
	absent  = flag.Int("absent", -1, "check nothing, and wait in a barrier that this `RANK` never enters")
)

// account is the line that a rank prints in each epoch, once its checks have passed.
type account struct {
	Release    string
	Rank, PID  int
	Epoch      uint64
	ReadShared bool
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	cfg, err := muster.FromEnv()
	if err != nil {
		return err
	}
	if *perHost > 0 {
		cfg.Host = fmt.Sprint("host-", cfg.Rank / *perHost)
	}
	cfg.Handlers = handlers
	return muster.Run(context.Background(), cfg, work)
}

func work(ctx context.Context, g *muster.Group) error {
	if *absent >= 0 {
		if g.Rank() == *absent {
			<-ctx.Done()
		}
		return g.Barrier(ctx)
	}
	if err := checkAll(ctx, g); err != nil {
		return err
	}
	if err := report(g); err != nil {
		return err
	}
	if err := g.Barrier(ctx); err != nil {
		return err
	}
	if g.Rank() == *victim && g.Epoch() == 1 {
		self, err := os.FindProcess(os.Getpid())
		if err != nil {
			return err
		}
		return self.Kill()
	}
	return g.Barrier(ctx)
}

var sharedMapping = regexp.MustCompile(`(?m)^(\w+)-(\w+) r(.)-s .*/memfd:muster-`)

// readsSharedMemory looks for another rank's pool, which is mapped read-only, or for a
// board, which is larger than any pool.
func readsSharedMemory(maps string) bool {
	const belowAnyBoard = 5 << 20
	return slices.ContainsFunc(sharedMapping.FindAllStringSubmatch(maps, -1), func(m []string) bool {
		start, _ := strconv.ParseUint(m[1], 16, 64) // the kernel wrote them
		end, _ := strconv.ParseUint(m[2], 16, 64)
		return m[3] != "w" || end-start > belowAnyBoard
	})
}

func report(g *muster.Group) error {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(account{
		Release: filepath.Base(filepath.Dir(program)),
		Rank:    g.Rank(), PID: os.Getpid(), Epoch: g.Epoch(),
		ReadShared: readsSharedMemory(string(maps)),
	})
}
