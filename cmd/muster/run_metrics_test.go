//go:build unix

package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/internal/testkit/testjob"
)

const withMetrics = " --metrics 127.0.0.1:0"

// scraper polls one /metrics, and checks that no counter falls or vanishes.
type scraper struct {
	t    *testing.T
	url  string
	last map[string]float64
}

func scraperOf(t *testing.T, l *launched) *scraper {
	t.Helper()
	return &scraper{t: t, url: l.expect(`^muster: serving metrics at (http://127\.0\.0\.1:\d+/metrics)$`)[1]}
}

func (s *scraper) get() (string, error) {
	client := http.Client{Timeout: testjob.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	answer, err := client.Get(s.url)
	if err != nil {
		return "", err
	}
	defer func() { _ = answer.Body.Close() }()
	text, err := io.ReadAll(answer.Body)
	if err == nil && answer.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", answer.Status, text)
	}
	return string(text), err
}

// await scrapes until it gets all the lines. A line with no value has to have risen.
func (s *scraper) await(lines ...string) {
	s.t.Helper()
	before := s.last
	for deadline := time.Now().Add(testjob.Patience); ; time.Sleep(100 * time.Millisecond) {
		text, err := s.get()
		must(s.t, err)
		s.take(text)
		var missing []string
		for _, line := range lines {
			if !strings.Contains(text, "\n"+line+"\n") && s.last[line] <= before[line] {
				missing = append(missing, line)
			}
		}
		if missing == nil {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("%q are not in:\n%s", missing, text)
		}
	}
}

func (s *scraper) take(text string) {
	s.t.Helper()
	now := map[string]float64{}
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		at := strings.LastIndex(line, " ")
		value, err := strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
		if now[line[:at]] = value; err != nil || !strings.HasPrefix(line, "muster_") {
			s.t.Fatalf("bad line: %s", line)
		}
	}
	for name, was := range s.last {
		if strings.Contains(name, "_total") && now[name] < was {
			s.t.Fatalf("%s has fallen from %v to %v", name, was, now[name])
		}
	}
	s.last = now
}

func sends(rank int) string { return fmt.Sprintf(`muster_calls_total{op="send",rank="%d"}`, rank) }

func TestMetricsOfAPool(t *testing.T) {
	slow(t)
	l := launchJob(t, "-n 3 --spares 1"+withMetrics, rank("counter")...)
	s := scraperOf(t, l)
	members := l.members(3, 3, 0)
	s.await("muster_root_up 1", "muster_epoch 1", "muster_size 3", "muster_spares 1", "muster_restarts_total 0", `muster_losses_total{cause="signal"} 0`,
		sends(1), `muster_call_bytes_total{op="all-reduce",rank="2"}`, `muster_call_wait_seconds_total{op="all-reduce",rank="0"}`)
	must(t, syscall.Kill(members[1].pid, syscall.SIGKILL))
	s.await("muster_epoch 2", "muster_size 3", "muster_spares 1", "muster_restarts_total 1", `muster_losses_total{cause="signal"} 1`,
		"muster_recovery_seconds_count 1", "muster_recovery_seconds_sum")
	s.await(sends(1))
	l.touch("finish")
	l.exits(0)
}

func TestAFrozenRankStallsNoScrape(t *testing.T) {
	slow(t)
	l := follow(t, launcherCommand(t.TempDir(), []string{"MUSTER_FAILURE_TIMEOUT=1h"}, "-n 2 --encrypt"+withMetrics, rank("counter")...))
	s := scraperOf(t, l)
	frozen := l.members(2, 2, 0)[1].pid
	s.await(sends(1))
	must(t, syscall.Kill(frozen, syscall.SIGSTOP))
	s.await("muster_root_up 1", `muster_ranks{state="silent"} 1`, "muster_size 2")
	var scrapes sync.WaitGroup
	for range 16 {
		scrapes.Go(func() {
			if text, err := s.get(); err != nil || !strings.Contains(text, sends(1)) {
				t.Errorf("%v:\n%s", err, text)
			}
		})
	}
	scrapes.Wait()
	must(t, syscall.Kill(frozen, syscall.SIGCONT))
	s.await(sends(1), `muster_ranks{state="silent"} 0`)
}

func TestEachNumberedLauncherServesTheWholeJob(t *testing.T) {
	slow(t)
	c := startCluster(t, "--restart failed"+withMetrics, rank("steady")...)
	c.up(1)
	s := scraperOf(t, c.nodes[2])
	s.await("muster_epoch 1", "muster_size 6", sends(0)+" 2", sends(5)+" 2")
	c.nodes[0].kill()
	s.await("muster_root_up 0", "muster_epoch 1", "muster_size 6")
	c.start(0)
	c.up(2)
	for _, s := range []*scraper{s, scraperOf(t, c.nodes[0])} {
		s.await("muster_root_up 1", "muster_epoch 2", "muster_restarts_total 1", `muster_losses_total{cause="machine"} 2`, sends(5)+" 4")
	}
	s.await(sends(0) + " 4") // of two processes
}

func TestMetricsOfMachinesThatComeAndGo(t *testing.T) {
	for _, restart := range []string{"failed", "all"} {
		t.Run(restart, func(t *testing.T) {
			slow(t)
			f := &farm{
				t: t, dir: t.TempDir(), addr: unusedAddr(t), nodes: "1:2", program: rank("counter"),
				flags: "-n 2 --encrypt --restart " + restart + withMetrics, rootFlags: "--encrypt" + withMetrics,
			}
			f.startRoot()
			root := scraperOf(t, f.root)
			root.await("muster_root_up 0", "muster_epoch 0")
			a := f.add()
			members := forms(nil, a)
			must(t, syscall.Kill(members[0].pid, syscall.SIGKILL))
			members = forms(members, a)
			b := f.add()
			members = forms(members, a, b)
			epoch := fmt.Sprint("muster_epoch ", members[0].epoch)
			for _, s := range []*scraper{root, scraperOf(t, b)} {
				s.await(epoch, "muster_size 4", "muster_restarts_total 1", `muster_losses_total{cause="signal"} 1`, "muster_recovery_seconds_count 1", sends(3))
			}
			b.kill()
			root.await("muster_size 2", `muster_losses_total{cause="machine"} 2`, "muster_recovery_seconds_count 2")
			if restart == "failed" {
				f.root.kill()
				f.startRoot()
				scraperOf(t, f.root).await("muster_size 2", "muster_restarts_total 1", sends(0))
			}
		})
	}
}

func TestMetricsAndHistoryOfAPlainRoot(t *testing.T) {
	slow(t)
	cmd := launcherCommand(t.TempDir(), nil, "")
	cmd.Args = append([]string{os.Args[0]}, strings.Fields("root --listen 127.0.0.1:0 --log-dir ."+withMetrics)...)
	root := follow(t, cmd)
	s, token := scraperOf(t, root), root.expect("^muster://.*")[0]
	start := func() *launched {
		cmd := launcherCommand(cmd.Dir, []string{"MUSTER_ID=" + token, "MUSTER_RANK=any", "MUSTER_SIZE=3", "MUSTER_MIN_SIZE=2", "MUSTER_VACANCY_TIMEOUT=1s"}, "")
		cmd.Args = rank("counter")
		return follow(t, cmd)
	}
	victim := start()
	start()
	start()
	s.await("muster_size 3", "muster_spares 0", sends(2))
	victim.kill()
	s.await("muster_size 2", `muster_losses_total{cause="unknown"} 1`, "muster_recovery_seconds_count 1", `muster_ranks{state="vacant"} 1`)
	root.signal(syscall.SIGTERM)
	root.exits(0)
	story := readStory(t, cmd.Dir)
	story.has(1, "loss,.*cause:unknown,.*pid %d", victim.cmd.Process.Pid)
	epochs := story.all(history.Epoch)
	story.has(1, "epoch,.*size:2,.*recovery_seconds")
	story.has(1, "epoch,.*size:3,")
	story.has(1, "resize,.*epoch:%d,.*size:2", epochs[len(epochs)-1].Epoch)
	story.has(1, "leave,.*code:0")
}

func TestABadMetricsAddressStartsNothing(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, taken.Close()) }()
	for addr, want := range map[string]string{
		taken.Addr().String():           "cannot listen at " + taken.Addr().String() + ": .*in use",
		"9400":                          "want HOST:PORT",
		"127.0.0.1:":                    "want HOST:PORT",
		"http://127.0.0.1:9400/metrics": "want HOST:PORT",
		"127.0.0.1:99999":               "invalid port",
	} {
		for _, args := range []string{"run %s -n 1 -- echo started", "root %s --listen 127.0.0.1:0", "root %s --nodes 2 --listen " + unusedAddr(t)} {
			cmd := launcherCommand(t.TempDir(), nil, "")
			cmd.Args = append([]string{os.Args[0]}, strings.Fields(fmt.Sprintf(args, "--metrics "+addr))...)
			l := follow(t, cmd)
			l.exits(1)
			if l.expect("^muster: --metrics: .*%s", want); len(l.seen) != 1 {
				t.Errorf("%q printed more than the error", cmd.Args)
			}
		}
	}
}
