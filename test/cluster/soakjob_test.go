//go:build cluster

package cluster

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// soak is a job of 4 to 6 ranks on three machines, with its root on a fourth. Every
// second one has spares, and every third is encrypted. It follows the job by what the
// ranks and launchers print.
type soak struct {
	*testing.T
	dice     *rand.Rand
	dir      string   // which all hosts share
	flags    string   // of every launcher
	env      []string // of those and the root
	head     *host
	root     *process
	machines map[string]*soakMachine
	outputs  []*output
	account  []string

	deck      []strike
	faults    int
	inflicted map[string]int  // by name
	doomed    map[Holder]bool // struck one by one, and not with their machine
	named     map[Holder]bool // by a launcher, as the cause of a restart

	latest  map[Holder]SoakReport
	losses  []SoakReport // not yet judged
	settled SoakReport   // of the last epoch that was at work with no harmed member
}

type soakMachine struct {
	*host
	launcher *process
	// Processes with lower pids belong to a launcher that was struck.
	doomedBelow int
}

// output reads what a process prints, as it comes.
type output struct {
	name    string
	file    *bufio.Reader
	partial string
}

func startSoak(t *testing.T, seed uint64) *soak {
	hosts := connect(newHosts(t, 4))
	s := &soak{
		T: t, dice: rand.New(rand.NewPCG(seed, 0)), dir: t.TempDir(), head: hosts[3],
		inflicted: map[string]int{}, machines: map[string]*soakMachine{},
		doomed: map[Holder]bool{}, named: map[Holder]bool{}, latest: map[Holder]SoakReport{},
		env: []string{fmt.Sprint("MUSTER_FAILURE_TIMEOUT=", *soakTime), fmt.Sprint("MUSTER_ENCRYPT=", seed%3 == 0)},
		flags: fmt.Sprintf("-n 2 --spares %d --nodes 2:3 --addr node4:29400 --node-timeout 30s "+
			"--max-restarts %d --vacancy-timeout %v --stuck-timeout %v --grace %[4]v",
			seed%2, 3*faultsPerJob, *soakTime/10, 2**soakTime),
	}
	artifacts := t.ArtifactDir()
	t.Cleanup(func() {
		check(t, os.WriteFile(filepath.Join(artifacts, "output"), []byte(strings.Join(s.account, "\n")), 0o600))
		if t.Failed() {
			t.Logf("the end of the job's output, all of which -artifacts keeps:\n%s\nTo repeat the faults: -run Soak -soak.seed %d -soak.faults %d",
				strings.Join(s.account[max(len(s.account)-100, 0):], "\n"), seed, faultsPerJob)
		}
	})
	s.startRoot()
	for _, h := range hosts[:3] {
		s.machines[h.name] = &soakMachine{host: h}
		s.startLauncher(s.machines[h.name])
	}
	return s
}

func (s *soak) start(h *host, script string) *process {
	p := h.start(script, s.env...)
	p.followed = true
	file, err := os.Open(p.log)
	check(s.T, err)
	s.Cleanup(func() { _ = file.Close() })
	s.outputs = append(s.outputs, &output{name: h.name, file: bufio.NewReader(file)})
	return p
}

func (s *soak) startRoot() {
	s.root = s.start(s.head, "muster root --listen 0.0.0.0:29400 --nodes 2:3")
}

func (s *soak) startLauncher(m *soakMachine) {
	pid, err := strconv.Atoi(strings.TrimSpace(m.run("echo $$")))
	check(s.T, err)
	m.doomedBelow, m.launcher = pid, s.start(m.host, "muster run "+s.flags+" -- soaker "+s.dir)
}

func (s *soak) note(line string) {
	s.account = append(s.account, time.Now().Format("15:04:05.000 ")+line)
}

func (s *soak) isDoomed(h Holder) bool { return s.doomed[h] || s.wentWithMachine(h) }

func (s *soak) wentWithMachine(h Holder) bool { return h.PID < s.machines[h.Host].doomedBelow }

func (s *soak) unharmed() []Holder {
	return slices.DeleteFunc(slices.Clone(s.settled.Holders), s.isDoomed)
}

// await reads the job's output until a condition holds. The root must last until then.
func (s *soak) await(what string, holds func() bool) {
	s.Helper()
	s.root.await(what, func() bool {
		for _, o := range s.outputs {
			s.read(o)
		}
		return holds()
	})
}

func (s *soak) read(o *output) {
	for {
		text, err := o.file.ReadString('\n')
		if o.partial += text; err == io.EOF {
			return
		}
		check(s.T, err)
		line := strings.TrimSpace(o.partial)
		o.partial = ""
		s.note(o.name + ": " + line)
		var r SoakReport
		if at := strings.Index(line, `{"Kind"`); at >= 0 && json.Unmarshal([]byte(line[at:]), &r) == nil {
			if s.latest[r.From] = r; r.Kind == Lost {
				s.losses = append(s.losses, r)
			}
		}
		s.judgeAnnouncement(line)
	}
}

// announced matches the first process that a launcher names in news of a failure, a loss or an eviction.
var announced = regexp.MustCompile(`^muster: (?:first failure:|lost:|lost touch|evicted:|rank|a process) .*?(node\d) pid (\d+)`)

func (s *soak) judgeAnnouncement(line string) {
	if match := announced.FindStringSubmatch(line); match != nil {
		pid, err := strconv.Atoi(match[2])
		check(s.T, err)
		blamed := Holder{match[1], pid}
		if !s.isDoomed(blamed) {
			s.Fatalf("a launcher blames a process that was left alone: %s", line)
		}
		s.named[blamed] = s.named[blamed] || strings.Contains(line, "; restart ")
	}
}

// judgeLosses checks that each epoch has ended over a process that was struck, or as planned.
// Only a rank on a struck machine may blame another, since it may have been cut off.
func (s *soak) judgeLosses() {
	for _, r := range s.losses {
		innocent := slices.ContainsFunc(r.Holders, func(h Holder) bool { return !s.isDoomed(h) })
		if innocent && !s.wentWithMachine(r.From) || r.Resizing != (len(r.Holders) == 0) {
			s.Fatalf("%v blames %v in epoch %d: %s", r.From, r.Holders, r.Epoch, r.Err)
		}
	}
	s.losses = nil
}

// epochIn returns a report of an epoch whose members are all unharmed, and have last said that.
func (s *soak) epochIn(kind Kind) (SoakReport, bool) {
	for _, r := range s.latest {
		if r.Kind == kind && r.Epoch >= s.settled.Epoch && !slices.ContainsFunc(r.Holders, func(h Holder) bool {
			return s.isDoomed(h) || s.latest[h].Kind != kind || s.latest[h].Epoch != r.Epoch
		}) {
			return r, true
		}
	}
	return SoakReport{}, false
}

// settle waits until the job is at work again, and judges what that has cost.
func (s *soak) settle() {
	for h := range s.doomed {
		s.await(fmt.Sprint("word of a restart for ", h), func() bool { return s.named[h] })
	}
	var now SoakReport
	s.await("recovery", func() (found bool) {
		now, found = s.epochIn(Formed)
		return found
	})
	saved := s.settled.Saved
	for _, r := range s.losses {
		if r.Epoch >= s.settled.Epoch && r.Epoch < now.Epoch {
			saved = max(saved, r.Saved)
		}
	}
	s.judgeLosses()
	harmedHosts := map[string]bool{}
	for _, h := range s.settled.Holders {
		if s.isDoomed(h) {
			harmedHosts[h.Host] = true
		} else if !slices.Contains(now.Holders, h) {
			s.Fatalf("%v was left alone, but is not in epoch %d", h, now.Epoch)
		}
	}
	if now.Epoch > s.settled.Epoch && now.Restored < saved && len(harmedHosts) < 2 {
		s.Fatalf("step %d was saved, but epoch %d restores step %d", saved, now.Epoch, now.Restored)
	}
	s.settled = now
}

// finish ends the job, and holds its result against that of an undisturbed run.
func (s *soak) finish() (steps uint64) {
	check(s.T, os.WriteFile(filepath.Join(s.dir, "finish"), nil, 0o600))
	s.root.succeeds()
	for _, m := range s.machines {
		m.launcher.exitCode() // one that has come too late may fail
	}
	for _, o := range s.outputs {
		s.read(o)
	}
	s.judgeLosses()
	last, found := s.epochIn(Finished)
	if !found {
		s.Fatal("the root has succeeded, but there is no epoch whose every member has finished")
	}
	cells := make([]uint64, Cells)
	for range last.Steps {
		Advance(cells, 0, cells[Cells-1], Sum(cells))
	}
	for _, h := range last.Holders {
		s.machines[h.Host].launcher.succeeds()
		if r := s.latest[h]; r.Steps != last.Steps || r.Sum != Sum(cells) {
			s.Errorf("%v ends with %+v, want the sum %d after %d steps", h, r, Sum(cells), last.Steps)
		}
	}
	return last.Steps
}
