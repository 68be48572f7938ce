//go:build cluster

package cluster

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"syscall"
	"testing"
	"time"
)

var (
	soakFaults = flag.Int("soak.faults", len(strikes), "how many faults TestSoak inflicts")
	soakSeed   = flag.Uint64("soak.seed", 1, "the seed of its first job; each further job has the next")
	soakTime   = flag.Duration("soak.timeout", time.Second, "its FailureTimeout")
)

// faultsPerJob keeps a job short enough that the back-off of its seats stays small.
const faultsPerJob = 30

// TestSoak runs as many jobs at once as -parallel says. It is not parallel itself, since
// the load of other tests could make a rank miss the short timeouts.
func TestSoak(t *testing.T) {
	for done := 0; done < *soakFaults; done += faultsPerJob {
		seed, faults := *soakSeed+uint64(done/faultsPerJob), min(faultsPerJob, *soakFaults-done)
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			began, s := time.Now(), startSoak(t, seed)
			for s.settle(); s.faults < faults; s.settle() {
				s.strike(faults)
			}
			steps := s.finish()
			fmt.Printf("seed %d: %d faults, %d epochs and %d steps in %v: %v\n", seed, s.faults, s.settled.Epoch, steps, time.Since(began).Round(time.Second), s.inflicted)
		})
	}
}

// A strike harms one member, or its machine, and returns once the harm is done.
type strike struct {
	name string
	do   func(s *soak, victim Holder)
}

var strikes = []strike{
	{"a kill", signalling("KILL")},
	{"a kill", signalling("KILL")},
	{"a kill", signalling("KILL")},
	{"SIGTERM", signalling("TERM")},
	{"a hang", signalling("USR1")},
	{"a pause until it is replaced", signalling("STOP")},
	{"a short pause", (*soak).pauseBriefly},
	{"a pause of about the timeout", (*soak).pauseLong},
	{"SIGTERM to its launcher", (*soak).preemptMachine},
	{"the loss of its machine", (*soak).loseMachine},
	{"the loss of the root", (*soak).loseRoot},
}

// strike deals the kinds of fault in rounds, so that a few faults have them all. Now and
// then a kill follows, into the recovery from the first.
func (s *soak) strike(most int) {
	if len(s.deck) == 0 {
		s.deck = slices.Clone(strikes)
		s.dice.Shuffle(len(s.deck), func(a, b int) { s.deck[a], s.deck[b] = s.deck[b], s.deck[a] })
	}
	s.inflict(s.deck[0])
	s.deck = s.deck[1:]
	if s.dice.IntN(4) == 0 && s.faults+len(s.deck) < most && len(s.unharmed()) > 1 {
		s.inflict(strikes[0])
	}
}

func (s *soak) inflict(what strike) {
	time.Sleep(s.upTo(30 * time.Millisecond))
	members := s.unharmed()
	victim := members[s.dice.IntN(len(members))]
	s.note(fmt.Sprintf("SOAK: %v gets %s", victim, what.name))
	what.do(s, victim)
	s.faults++
	s.inflicted[what.name]++
}

func (s *soak) upTo(limit time.Duration) time.Duration {
	return time.Duration(s.dice.Int64N(int64(limit)))
}

func signalling(name string) func(*soak, Holder) {
	return func(s *soak, victim Holder) {
		s.doomed[victim] = true
		s.machines[victim.Host].run(fmt.Sprintf("kill -%s %d", name, victim.PID))
	}
}

// pauseBriefly excuses nothing.
func (s *soak) pauseBriefly(victim Holder) {
	s.machines[victim.Host].run(fmt.Sprintf("kill -STOP %[1]d; sleep %[2]f; kill -CONT %[1]d", victim.PID, s.upTo(*soakTime/5).Seconds()))
}

// pauseLong has the victim wake just as its peers give it up. It is then killed, if its
// launcher has not done that, since it may or may not have kept its seat.
func (s *soak) pauseLong(victim Holder) {
	s.doomed[victim] = true
	s.machines[victim.Host].run(fmt.Sprintf("kill -STOP %[1]d; sleep %[2]f; kill -CONT %[1]d && sleep 0.1 && kill -KILL %[1]d || true",
		victim.PID, (*soakTime*3/4 + s.upTo(*soakTime/2)).Seconds()))
}

func (s *soak) preemptMachine(victim Holder) {
	m := s.machines[victim.Host]
	m.doomedBelow = math.MaxInt
	check(s.T, m.launcher.cmd.Process.Signal(syscall.SIGTERM))
	s.await("the launcher's exit", m.launcher.hasExited)
	if code := m.launcher.exitCode(); code != 128+int(syscall.SIGTERM) {
		s.Fatalf("the launcher of %s exits with %d after SIGTERM", m.name, code)
	}
	s.startLauncher(m)
}

// loseMachine brings it back only once its silence has been noticed.
func (s *soak) loseMachine(victim Holder) {
	m := s.machines[victim.Host]
	m.doomedBelow = math.MaxInt
	m.run("ip link set eth0 down")
	m.launcher.kill()
	s.await("word of the lost machine", func() bool {
		return slices.ContainsFunc(s.losses, func(r SoakReport) bool { return r.Epoch >= s.settled.Epoch && r.From.Host != m.name })
	})
	m.run("ip link set eth0 up")
	s.startLauncher(m)
}

// loseRoot harms no rank.
func (s *soak) loseRoot(Holder) {
	s.root.kill()
	s.startRoot()
	s.root.says("a new root has taken the job over")
}
