//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster"
)

// announcer says in which epoch its argument has worked.
func announcer(ctx context.Context, cfg muster.Config) error {
	return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
		name, err := g.Broadcast(ctx, 0, []byte(os.Args[3]))
		if err == nil && string(name) != os.Args[3] {
			fmt.Printf("WRONG: %s shares an epoch with %s\n", os.Args[3], name)
		}
		fmt.Println(os.Args[3], "works in epoch", g.Epoch())
		return err
	})
}

// gentle takes SIGTERM as Go programs do, and until "finish" exists is always in a collective.
func gentle(ctx context.Context, cfg muster.Config) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	signal.Ignore(syscall.SIGUSR1)
	return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
		fmt.Println("up", g.Epoch(), os.Getpid())
		for done := []int{0}; done[0] == 0; {
			if exists("finish") {
				done[0] = 1
			}
			if err := muster.AllReduce(ctx, g, done, muster.Max); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestRunLetsEachProgramOfAScriptWork(t *testing.T) {
	program := strings.Join(rank("announcer"), " ")
	l := launchJob(t, "-n 3 --restart failed", shell(program+" first && "+program+" second")...)
	l.exits(0)
	for rank := range 3 {
		l.expect(`^\[%d\] first works in epoch 1$`, rank)
		l.expect(`^\[%d\] second works in epoch 2$`, rank)
	}
}

func TestRunLosesOnlyTheRankThatGetsTerm(t *testing.T) {
	l := launchJob(t, "-n 3 --restart failed --max-restarts 1", rank("gentle")...)
	pids := l.up(1, 0, 3)
	must(t, syscall.Kill(pids[1], syscall.SIGTERM))
	replaced(t, pids, l.up(2, 0, 3), 1)
	l.finish()
	l.exits(0)
}

func TestRunNodesRememberAFinishWhenNodeZeroIsReplaced(t *testing.T) {
	c := startCluster(t, "--restart failed", shell(strings.Join(rank("announcer"), " ")+" first && exec "+strings.Join(rank("steady"), " "))...)
	c.up(2)
	c.nodes[0].kill()
	c.nodes[2].expect(`^muster: lost the launcher of .*node 0`)
	c.start(0)
	c.exits(1, `the job failed.*; the work had finished`, `first failure: rank [01] died with the launcher of node 0`)
}

// quitter has rank 1 close and succeed, while the others need it and exit with code 7.
func quitter(ctx context.Context, cfg muster.Config) error {
	g, err := muster.Join(ctx, cfg)
	if err != nil {
		return err
	}
	if cfg.Rank == 1 {
		return g.Close()
	}
	if g.Barrier(ctx) != nil {
		os.Exit(7)
	}
	return nil
}

func TestRunBlamesARankThatLeavesEarlyWithCodeZero(t *testing.T) {
	l := launchJob(t, "-n 2 --restart never", rank("quitter")...)
	l.exits(7)
	l.expect(`^muster: first failure: rank 1 left its group too early.*rank 0 still needed it`)
	l.expect(`^muster: consequence: rank 0 exited with code 7`)
}

func TestRunKillsALoneRankThatFreezes(t *testing.T) {
	t.Parallel()
	l := follow(t, launcherCommand(t.TempDir(), []string{"MUSTER_FAILURE_TIMEOUT=1s"}, "-n 1 --restart never", rank("steady")...))
	must(t, syscall.Kill(l.up(1, 0, 1)[0], syscall.SIGSTOP))
	l.exits(137)
	l.expect(`^muster: first failure: rank 0 .*stopped responding`)
}
