//go:build compat

package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// job is a run of the worker in which one rank is killed and replaced.
type job struct {
	launcher    release
	ranks       []release // repeated to fill the group
	victim      int
	replacement release
}

type layout struct {
	name          string
	size, perHost int
	tcpOnly       bool
}

var layouts = []layout{
	{"shared memory", 6, 6, false},
	{"TCP", 6, 6, true},
	{"shared memory on 2 hosts", 6, 3, false},
	{"TCP on 4 hosts", 8, 2, true},
}

func TestRanksRunUnderTheOtherReleasesLauncher(t *testing.T) {
	for _, r := range releases {
		for _, l := range layouts[:2] {
			t.Run(fmt.Sprintf("%s ranks/%s", r, l.name), func(t *testing.T) {
				job{launcher: r.other(), ranks: []release{r}, victim: 2, replacement: r}.check(t, l)
			})
		}
	}
}

func TestRanksOfBothReleasesFormOneGroup(t *testing.T) {
	for _, r := range releases {
		for i, l := range layouts {
			t.Run(fmt.Sprintf("%s rank 0/%s", r, l.name), func(t *testing.T) {
				ranks := []release{r, r.other()}
				job{launcher: releases[i/2], ranks: ranks, victim: i, replacement: ranks[i%2]}.check(t, l)
			})
		}
	}
}

// Beyond 16 ranks, the tree of the small collectives has a second level.
func TestLargerGroupOfBothReleases(t *testing.T) {
	job{launcher: current, ranks: []release{first, current, current}, victim: 16, replacement: current}.
		check(t, layout{size: 18, perHost: 18})
}

func TestReplacementMayBeOfTheOtherRelease(t *testing.T) {
	for _, r := range releases {
		t.Run(string(r)+" ranks", func(t *testing.T) {
			job{launcher: r, ranks: []release{r}, victim: 2, replacement: r.other()}.check(t, layouts[0])
		})
	}
}

func (j job) releaseOf(rank int, epoch uint64) release {
	if rank == j.victim && epoch > 1 {
		return j.replacement
	}
	return j.ranks[rank%len(j.ranks)]
}

// account is what the worker prints in each epoch, once its checks have passed.
type account struct {
	Release    release
	Rank, PID  int
	Epoch      uint64
	ReadShared bool
}

func (j job) check(t *testing.T, l layout) {
	accounts := j.run(t, l)
	if len(accounts) != 2*l.size {
		t.Errorf("got %d accounts, want those of %d ranks in 2 epochs", len(accounts), l.size)
	}
	for rank := range l.size {
		before, after := accounts[seat{rank, 1}], accounts[seat{rank, 2}]
		if before.Release != j.releaseOf(rank, 1) || after.Release != j.releaseOf(rank, 2) {
			t.Errorf("rank %d gave %+v, then %+v; want releases %s, then %s", rank, before, after, j.releaseOf(rank, 1), j.releaseOf(rank, 2))
		}
		if replaced := before.PID != after.PID; replaced != (rank == j.victim) {
			t.Errorf("rank %d was pid %d, then %d; the victim is rank %d", rank, before.PID, after.PID, j.victim)
		}
	}
	// Rank 0 spreads large data to rank 1 in every layout.
	if got := accounts[seat{1, 1}].ReadShared; got == l.tcpOnly {
		t.Errorf("rank 1 has read shared memory: %v; TCP only: %v", got, l.tcpOnly)
	}
}

type seat struct {
	rank  int
	epoch uint64
}

func (j job) run(t *testing.T, l layout) map[seat]account {
	sh := newShell(t)
	for rank := range l.size {
		for attempt := range uint64(2) {
			link := filepath.Join(sh.dir, fmt.Sprintf("rank-%d.%d", rank, attempt))
			if err := os.Symlink(j.releaseOf(rank, attempt+1).worker(), link); err != nil {
				t.Fatal(err)
			}
		}
	}
	out := sh.output(fmt.Sprint("MUSTER_TCP_ONLY=", l.tcpOnly),
		j.launcher.muster(), "run", "-n", fmt.Sprint(l.size), "--restart", "failed", "--max-restarts", "1", "--",
		"sh", "-c", `exec "$TMPDIR/rank-$RANK.$TORCHELASTIC_RESTART_COUNT" "$@"`, "sh",
		"-victim", fmt.Sprint(j.victim), "-per-host", fmt.Sprint(l.perHost))

	accounts := map[seat]account{}
	for line := range strings.Lines(out) {
		var a account
		_, text, _ := strings.Cut(line, "] ")
		if err := json.Unmarshal([]byte(text), &a); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		accounts[seat{a.Rank, a.Epoch}] = a
	}
	return accounts
}

// Only this release knows the launcher's name for a job.
func TestBothReleasesJoinAJobThatItsLauncherNames(t *testing.T) {
	for _, r := range releases {
		t.Run(string(r)+" rank 0", func(t *testing.T) {
			sh, addr := newShell(t), freeAddr(t)
			var tasks sync.WaitGroup
			for rank, r := range []release{r, r.other()} {
				task := sh.command("MUSTER_ADDR="+addr, "SLURM_JOB_ID=500", "SLURM_STEP_ID=64",
					"SLURM_STEP_NUM_TASKS=2", fmt.Sprint("SLURM_PROCID=", rank), r.worker())
				tasks.Go(func() {
					if out, err := task.Output(); err != nil || !strings.Contains(string(out), string(r)) {
						t.Errorf("rank %d: %v\n%s", rank, err, out)
					}
				})
			}
			tasks.Wait()
		})
	}
}
