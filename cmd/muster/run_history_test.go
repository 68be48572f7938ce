//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/cmd/muster/internal/history"
)

// story is an events.jsonl.
type story struct {
	t      *testing.T
	text   string
	events []history.Event
}

func readStory(t *testing.T, dir ...string) story {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(append(dir, "events.jsonl")...))
	must(t, err)
	s, ids := story{t: t, text: string(text)}, map[string]bool{}
	for line := range strings.Lines(s.text) {
		var e history.Event
		must(t, json.Unmarshal([]byte(line), &e))
		if e.Version != 1 || time.Since(e.Time.Time).Abs() > time.Hour || ids[e.ID] || strings.Contains(line, "hunter2") {
			t.Fatalf("bad or repeated: %s", line)
		}
		s.events, ids[e.ID] = append(s.events, e), true
	}
	return s
}

// all returns the events of a kind.
func (s story) all(kind history.Kind) []history.Event {
	return slices.DeleteFunc(slices.Clone(s.events), func(e history.Event) bool { return e.Kind != kind })
}

// has checks how many lines match a pattern, which leaves out the JSON's quotes.
func (s story) has(n int, format string, args ...any) {
	s.t.Helper()
	pattern := regexp.MustCompile("(?m)^.*event:" + fmt.Sprintf(format, args...))
	if got := len(pattern.FindAllString(strings.ReplaceAll(s.text, `"`, ""), -1)); got != n {
		s.t.Errorf("%d events match %s, want %d:\n%s", got, pattern, n, s.text)
	}
}

// isOneJob checks that no event names another job than the verdict does.
func (s story) isOneJob() {
	s.t.Helper()
	s.has(1, "verdict,job:")
	for _, e := range s.events {
		if e.Job != "" && e.Job != s.all(history.Verdict)[0].Job {
			s.t.Fatalf("there are several jobs:\n%s", s.text)
		}
	}
}

func TestHistoryOfARecovery(t *testing.T) {
	t.Parallel()
	l := launchJob(t, "-n 3 --restart failed --log-dir logs", rank("steady")...)
	before := l.up(1, 0, 3)
	must(t, syscall.Kill(before[1], syscall.SIGKILL))
	after := l.up(2, 0, 3)
	l.finish()
	l.exits(0)

	s := readStory(t, l.cmd.Dir, "logs")
	s.isOneJob()
	s.has(1, "launch,.*pid:%d,", l.cmd.Process.Pid)
	s.has(1, "begin,.*size:3,restarts:0,")
	s.has(4, "start,")
	s.has(1, "start,.*rank:1,attempt:1,host:.+,pid:%d,", after[1])
	s.has(3, "exit,.*code:0,")
	s.has(1, "epoch,.*epoch:1,size:3,restarts:0,id")
	s.has(1, "loss,")
	s.has(1, "loss,.*rank:1,attempt:0,host:.+,pid:%d,cause:signal,code:137,signal:9,", before[1])
	s.has(1, `restart,.*ranks:\[\[1,1\]\],restarts:1,`)
	s.has(1, `epoch,.*epoch:2,size:3,restarts:1,recovery_seconds:\d`)
	s.has(1, `verdict,.*restarts:1,code:0,lines:\[the job finished after 1 restart\]`)
	if !slices.IsSortedFunc(s.events, func(a, b history.Event) int { return a.Time.Compare(b.Time.Time) }) || s.events[len(s.events)-1].Kind != history.Verdict {
		t.Errorf("out of order:\n%s", s.text)
	}
}

func TestHistoryGivesEachLossItsCause(t *testing.T) {
	for name, c := range map[string]struct {
		flags, env string
		program    []string
		code       int
		losses     int // of that cause
		culprit    string
	}{
		"exit":        {"-n 3 --max-restarts 2", "", shell(`[ $RANK = 1 ] && exit 7; exec sleep 60`), 7, 3, "rank:1,"},
		"unstartable": {"-n 1", "", []string{"./nothing"}, 127, 1, "rank:0,"},
		"frozen":      {"-n 3 --restart never --grace 30s", "MUSTER_FAILURE_TIMEOUT=2s", rank("late", "freeze"), 137, 1, "rank:2,"},
		"evicted":     {"-n 2 --restart never --stuck-timeout 1s", "", shell(`touch hang; exec ` + strings.Join(rank("counter"), " ")), 137, 1, "rank:1,"},
		"deserted":    {"-n 2 --restart never", "", rank("quitter"), 7, 1, "rank:1,"},
	} {
		t.Run(name, func(t *testing.T) {
			slow(t)
			l := follow(t, launcherCommand(t.TempDir(), strings.Fields(c.env), c.flags+" --log-dir .", c.program...))
			l.exits(c.code)
			s := readStory(t, l.cmd.Dir)
			s.has(c.losses, "loss,.*cause:%s,", name)
			s.has(c.losses, "loss,.*%s", c.culprit)
			s.has(1, `verdict,.*%s.*cause:%s,code:%d,.*lines:\[the job failed`, c.culprit, name, c.code)
		})
	}
}

func TestHistoryOfAPool(t *testing.T) {
	slow(t)
	l := launchJob(t, "-n 2:3 --spares 1 --restart never --log-dir .", rank("counter")...)
	members := l.members(3, 3, 0)
	for _, size := range []int{3, 2} {
		must(t, syscall.Kill(members[1].pid, syscall.SIGKILL))
		members = l.members(size, size, members[0].epoch)
	}
	l.touch("finish")
	l.exits(0)
	s := readStory(t, l.cmd.Dir)
	s.has(4, `start,job:\w+,attempt:0,`)
	s.has(2, "loss,")
	s.has(2, "loss,.*rank:1,.*cause:signal")
	s.has(0, "restart,")
	s.has(1, `resize,.*epoch:%d,size:2,ranks:\[\[0,0\],\[2,2\]\]`, members[0].epoch)
	s.has(1, `epoch,.*epoch:%d,size:2,restarts:0,recovery_seconds`, members[0].epoch)
}

func TestLaunchersThatShareADirectoryWriteOneHistory(t *testing.T) {
	slow(t)
	c := startCluster(t, "--restart failed --log-dir .", rank("steady")...)
	c.up(1)
	for i, node := range []int{1, 0} {
		c.nodes[node].kill()
		c.start(node)
		c.up(i + 2)
	}
	for _, l := range c.nodes {
		l.finish()
	}
	for _, l := range c.nodes {
		l.exits(0)
	}
	s := readStory(t, c.dir)
	s.isOneJob()
	s.has(5, "launch,")
	s.has(2, "begin,")
	s.has(10, "start,")
	s.has(3, "epoch,")
	s.has(4, "loss,")
	s.has(4, "loss,.*rank:[0-3],.*cause:machine")
	s.has(1, "epoch,.*epoch:3,size:6,restarts:2,recovery_seconds")
}

func TestHistoryOfALauncherThatEndsTheJob(t *testing.T) {
	slow(t)
	c := startCluster(t, "--restart never --log-dir .", rank("steady")...)
	c.up(1)
	c.nodes[1].kill()
	c.nodes[0].exits(1)
	c.nodes[2].exits(1)
	s := readStory(t, c.dir)
	s.has(2, "loss,.*rank:[23],cause:machine")
	s.has(2, `verdict,.*code:1,lines:\[the job failed`)
}

func TestHistoryOfMachinesThatComeAndGo(t *testing.T) {
	for _, restart := range []string{"failed", "all"} {
		t.Run(restart, func(t *testing.T) {
			slow(t)
			f := &farm{t: t, dir: t.TempDir(), addr: unusedAddr(t), nodes: "1:3", flags: "-n 2 --restart " + restart, rootFlags: "--log-dir root", program: rank("counter")}
			f.startRoot()
			a, b := f.add("--log-dir a"), f.add("--log-dir others")
			members := forms(nil, a, b)
			c := f.add("--log-dir others")
			members = forms(members, a, b, c)
			b.kill()
			members = forms(members, a, c)
			c.signal(syscall.SIGTERM)
			c.exits(143)
			members = forms(members, a)
			a.touch("finish")
			f.exits(0, []*launched{a})

			for _, dir := range []string{"root", "a", "others"} {
				s := readStory(t, f.dir, dir)
				s.has(1, "begin,")
				s.has(2, "loss,.*cause:machine,.*pid %d", b.cmd.Process.Pid)
				s.has(1, "resize,.*size:6,")
				if dir == "others" {
					s.has(1, "leave,.*pid:%d,code:143,", c.cmd.Process.Pid)
					s.has(0, "verdict,")
					continue
				}
				s.isOneJob()
				s.has(1, "epoch,.*epoch:%d,size:2,restarts:0,id", members[0].epoch) // a departure is no recovery
				s.has(1, "epoch,.*size:4,restarts:0,recovery_seconds")
			}
		})
	}
}

func TestHistoryGoesOnUnderANewRoot(t *testing.T) {
	slow(t)
	f := &farm{t: t, dir: t.TempDir(), addr: unusedAddr(t), nodes: "1:2", flags: "-n 2 --log-dir .", rootFlags: "--log-dir .", program: rank("counter")}
	f.startRoot()
	a := f.add()
	members := forms(nil, a)
	must(t, syscall.Kill(members[0].pid, syscall.SIGKILL))
	members = forms(members, a)
	a.expect("restart 1 of 3")
	f.root.signal(syscall.SIGTERM)
	f.root.exits(0)
	f.startRoot()
	a.expect("a new root has taken the job over")
	a.touch("finish")
	f.exits(0, []*launched{a})
	s := readStory(t, f.dir)
	s.isOneJob()
	s.has(1, "leave,.*stopped by SIGTERM")
	s.has(1, "begin,.*epoch:%d,.*restarts:1,", members[0].epoch)
	s.has(1, "loss,")
}

func TestASecondRunAppendsToTheHistory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const words = `printf 'a\033[2J"}\n%0100000d\n' 1 >&2; exit 3`
	follow(t, launcherCommand(dir, nil, "-n 1 --restart never --log-dir .", shell(words)...)).exits(3)
	first := readStory(t, dir)
	if verdict := first.all(history.Verdict)[0]; len(first.text) > 16<<10 || !slices.Contains(verdict.Lines, `  | a\x1b[2J"}`) {
		t.Errorf("the history has %d bytes, and the verdict %q", len(first.text), verdict.Lines)
	}
	torn := first.text[:len(first.text)-10]
	must(t, os.WriteFile(filepath.Join(dir, "events.jsonl"), []byte(torn), 0o600))
	follow(t, launcherCommand(dir, nil, "-n 1 --log-dir .", "true")).exits(0)
	both, err := os.ReadFile(filepath.Join(dir, "events.jsonl"))
	must(t, err)
	rest, kept := strings.CutPrefix(string(both), torn+"\n")
	must(t, os.WriteFile(filepath.Join(dir, "events.jsonl"), []byte(rest), 0o600))
	if second := readStory(t, dir); !kept || len(second.events) != 5 || second.events[1].Job == first.events[1].Job {
		t.Errorf("got:\n%s", both)
	}
}

func TestAHistoryThatCannotBeWritten(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "events.jsonl")
	must(t, os.Mkdir(path, 0o700))
	l := follow(t, launcherCommand(dir, nil, "-n 1 --log-dir .", "echo", "started"))
	l.exits(1)
	l.expect("^muster: --log-dir: .*events.jsonl: is a directory")
	l.never("started")

	if !exists("/dev/full") {
		return // it is Linux's
	}
	must(t, os.Remove(path))
	must(t, os.Symlink("/dev/full", path))
	l = follow(t, launcherCommand(dir, nil, "-n 1 --log-dir .", "true"))
	l.exits(0)
	l.expect("^muster: --log-dir: .*events.jsonl: no space left")
	l.expect("^muster: --log-dir: .*events.jsonl lacks 5 events")
}

func TestOwnLinesHaveTheTimeAndTheVerdictKeepsItsWords(t *testing.T) {
	t.Parallel()
	out, _ := launcherCommand(t.TempDir(), nil, "-n 1 --max-restarts 1", shell("echo why >&2; exit 3")...).CombinedOutput()
	own := regexp.MustCompile(`(?m)^muster: rank 0 .*restart 1 of 1: rank 0 \[(.*)\]
(?:\[0\] why
)*muster: exiting \[(.*)\]
muster: the job failed after 1 restart; the restart limit of 1 is reached
muster: first failure: rank 0 \(.+ pid \d+\) exited with code 3
muster:   \| why
\z`).FindStringSubmatch(string(out))
	if own == nil {
		t.Fatalf("got:\n%s", out)
	}
	for _, stamp := range own[1:] {
		if at, err := time.Parse(time.RFC3339, stamp); err != nil || time.Since(at).Abs() > time.Hour {
			t.Errorf("%s: %v", stamp, err)
		}
	}
}
