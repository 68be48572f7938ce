package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/memnet"
)

// Each of these tests gives an elastic job one history that few seeds reach.

const anyRank = muster.AnyRank

// directed is a plan with a script in place of random faults. The job must then finish.
type directed struct {
	elasticPlan
	// script starts under no lock, once the first epoch is at work.
	script func(f *fleet, first *epochRecord)
}

func (d *directed) run(t *testing.T) {
	t.Helper()
	for seed := range uint64(3) {
		d.seed, d.hosts, d.faults = seed, len(d.wants), make([]elasticFault, 2)
		d.net = memnet.Config{Seed: seed, Delay: time.Millisecond}
		d.inject = func(f *fleet) {
			f.locked(func() { f.ledger.mustFinish = true })
			if f.await(patience, func() bool { return f.ledger.latest != nil }) {
				time.Sleep(2 * stepTime)
				d.script(f, f.firstEpoch())
			}
			f.await(patience, func() bool { return f.ledger.faultsEnd < now() })
		}
		simulate(t, seed, d, &directedSystems, &trace{total: &tally{}})
	}
}

var directedSystems systemPool

func (f *fleet) firstEpoch() (e *epochRecord) {
	f.locked(func() { e = f.ledger.latest })
	return e
}

// outlive kills a worker, and waits for an epoch without it.
func (f *fleet) outlive(w *worker) {
	f.locked(w.kill)
	if !f.await(patience, func() bool { return !f.ledger.latest.has(w) }) {
		f.violate("recovery", "the job does not go on without %v:%s", w, f.waiting())
	}
}

func TestSparesThatFindASecondRootFormNoJob(t *testing.T) {
	(&directed{elasticPlan{size: 2, minSize: 2, wants: slices.Repeat([]int{anyRank}, 4), runs: 1}, func(f *fleet, first *epochRecord) {
		f.locked(func() {
			var far []*machine
			for _, w := range f.living() {
				if !first.has(w) {
					far = append(far, w.machine)
				}
			}
			f.after(6*failureTimeout, f.split(far, f.newMachine()))
			f.ledger.faultsEnd = now() + 6*failureTimeout
		})
	}}).run(t)
}

func TestRootThatDiesWhileItAnnouncesAnEpochCostsNobody(t *testing.T) {
	for writes := range 4 {
		for _, supervised := range []bool{false, true} {
			plan := elasticPlan{size: 3, minSize: 2, wants: slices.Repeat([]int{anyRank}, 3), latecomers: 1, allowsResize: true, runs: 1}
			plan.supervised, plan.knowsEpoch, plan.stuckTimeout = supervised, supervised, time.Second
			(&directed{plan, func(f *fleet, _ *epochRecord) {
				f.locked(func() {
					f.rootOn(f.named).diesForming = 1 + writes
					f.fill(2)
					for _, m := range f.hosts[:2] { // lest the newcomer get the table from them
						f.after(2*stepTime, f.net.Cut(m.addr, f.hosts[2].addr))
					}
				})
			}}).run(t)
		}
	}
}

func TestPausedRootWaitsForItsMembersToDialAgain(t *testing.T) {
	(&directed{elasticPlan{size: 4, minSize: 1, wants: slices.Repeat([]int{anyRank}, 5), vacancyTimeout: 1, runs: 1}, func(f *fleet, first *epochRecord) {
		f.locked(func() {
			f.after(5*failureTimeout, f.rootOn(f.named).freeze())
			f.after(2*failureTimeout, first.workers[0].kill)
			f.ledger.faultsEnd = now() + 5*failureTimeout
		})
	}}).run(t)
}

func TestSpareOutlivesTheNumberedRankThatItHasJoined(t *testing.T) {
	(&directed{elasticPlan{size: 2, minSize: 2, wants: []int{0, anyRank, anyRank, anyRank}, runs: 1}, func(f *fleet, first *epochRecord) {
		f.outlive(first.workers[1])
		f.outlive(first.workers[0])
	}}).run(t)
}

func TestClaimByNumberLeavesAMemberAloneThatHasLostItsRoot(t *testing.T) {
	(&directed{elasticPlan{size: 2, minSize: 2, wants: []int{anyRank, anyRank, 1}, latecomers: 1, runs: 1}, func(f *fleet, first *epochRecord) {
		f.locked(func() {
			f.after(3*failureTimeout, f.net.Cut(first.workers[1].machine.addr, f.named.addr))
			f.after(2*failureTimeout, func() { f.fill(2) })
			f.ledger.faultsEnd = now() + 3*failureTimeout
		})
	}}).run(t)
}

func TestRankThatCannotBeSparedStaysForAFurtherRun(t *testing.T) {
	(&directed{elasticPlan{size: 2, minSize: 2, wants: []int{anyRank, anyRank}, supervised: true, runs: 2}, func(f *fleet, first *epochRecord) {
		f.locked(func() {
			first.workers[0].leaving = true
			f.overseer.sendPlan()
		})
	}}).run(t)
}

func TestReplacementOfASilentRankIsNotForgottenWhenAnEpochFormsWithoutIt(t *testing.T) {
	plan := elasticPlan{size: 2, minSize: 1, wants: []int{0, 1}, vacancyTimeout: time.Second, allowsResize: true, supervised: true, runs: 1}
	(&directed{plan, func(f *fleet, first *epochRecord) {
		f.locked(func() {
			lost := first.workers[1]
			f.loseMachine([]*worker{lost})
			f.overseer.reportDead(lost)
			f.startOver(f.living())
			f.ledger.calmFrom = now()
		})
	}}).run(t)
}

func TestNewRootOutwaitsTheSilenceOfTheOldOne(t *testing.T) {
	(&directed{elasticPlan{size: 2, minSize: 1, wants: []int{0, 1}, latecomers: 1, vacancyTimeout: 1, runs: 1}, func(f *fleet, _ *epochRecord) {
		time.Sleep(failureTimeout / 20) // just after a heartbeat
		f.locked(func() {
			f.moveRoot(0)
			f.fill(1)
		})
	}}).run(t)
}

func TestNewRootsPauseUsesUpNoSearchTime(t *testing.T) {
	(&directed{elasticPlan{size: 2, minSize: 1, wants: []int{0, 1}, latecomers: 1, vacancyTimeout: 1, runs: 1}, func(f *fleet, first *epochRecord) {
		const pause = 3 * failureTimeout
		f.locked(func() {
			f.moveRoot(0)
			f.after(pause+promptly, f.net.Cut(first.workers[0].machine.addr, f.named.addr))
			f.after(stepTime, func() {
				f.after(pause, f.rootOn(f.named).freeze())
				f.fill(1)
			})
			f.ledger.faultsEnd = now() + pause + promptly
		})
	}}).run(t)
}

func TestNumberedSparesDoNotBeatTheMembersToANewRoot(t *testing.T) {
	(&directed{elasticPlan{size: 2, minSize: 2, wants: []int{anyRank, anyRank, 0, 1}, latecomers: 2, runs: 1}, func(f *fleet, first *epochRecord) {
		f.locked(func() {
			f.fill(2)
			f.fill(3)
		})
		time.Sleep(stepTime)
		f.locked(func() {
			f.moveRoot(0)
			for _, w := range first.workers { // until the spares have given the old root up
				f.after(failureTimeout*9/8, f.net.Cut(w.machine.addr, f.named.addr))
			}
		})
		time.Sleep(3 * failureTimeout)
		if latest := f.firstEpoch(); !latest.has(first.workers[0]) {
			f.violate("recovery", "the job has gone on without %v", first.workers[0])
		}
	}}).run(t)
}

// stray has a worker find a second root, which stays up, and then the first again.
func (f *fleet) stray(w *worker, second *machine) {
	for _, to := range []*machine{second, nil} {
		var heal func()
		f.locked(func() {
			heal = f.net.Cut(f.rootFor(w.machine).addr, w.machine.addr)
			f.astray = map[*machine]*machine{w.machine: to}
			f.startRoot(second)
		})
		time.Sleep(2 * failureTimeout)
		heal()
	}
}

func TestMemberThatHasBeenToAnotherRootCarriesNoJobOnAtTheFirst(t *testing.T) {
	(&directed{elasticPlan{size: 2, minSize: 1, wants: []int{0, 1}, vacancyTimeout: 1, runs: 1}, func(f *fleet, first *epochRecord) {
		stays, strays := first.workers[0], first.workers[1]
		var second *machine
		var heals []func()
		f.locked(func() { // both move to the second root, which takes the job over
			second, f.ledger.splitUntil = f.newMachine(), forever
			f.astray = map[*machine]*machine{stays.machine: second, strays.machine: second}
			f.startRoot(second)
			heals = append(heals, f.net.Isolate(f.named.addr))
		})
		time.Sleep(2 * failureTimeout)
		f.locked(func() { // one moves back, and is cut off from the other
			f.ledger.partitions = append(f.ledger.partitions, &partitionRecord{[]*machine{strays.machine}, now() + 5*failureTimeout})
			heals[0]()
			delete(f.astray, strays.machine)
			heals = append(heals, f.net.Cut(second.addr, strays.machine.addr),
				f.net.Cut(stays.machine.addr, strays.machine.addr), f.net.Cut(strays.machine.addr, stays.machine.addr))
		})
		time.Sleep(5 * failureTimeout)
		f.locked(func() {
			for _, heal := range heals {
				heal()
			}
			f.named, second = second, f.named
			f.astray, f.ledger.splitUntil = nil, now()
			f.rootOn(second).Crash()
		})
	}}).run(t)
}

func TestRootRegainsItsJobOnceAllMembersAreBack(t *testing.T) {
	(&directed{elasticPlan{size: 2, minSize: 1, wants: []int{anyRank, anyRank}, vacancyTimeout: 1, runs: 1}, func(f *fleet, first *epochRecord) {
		var second *machine
		f.locked(func() { second = f.newMachine() })
		f.stray(first.workers[0], second)
		f.outlive(first.workers[1])
	}}).run(t)
}

// Nothing in these ranks' own settings tells the new root that the job has had a spare.
func TestRankThatWasLeftOutIsANewcomerAtANewRootToo(t *testing.T) {
	(&directed{elasticPlan{size: 2, minSize: 2, wants: []int{0, 1, anyRank}, latecomers: 1, runs: 1}, func(f *fleet, first *epochRecord) {
		stale := first.workers[0]
		var thaw func()
		f.locked(func() {
			f.fill(2)
			stale.strike(forever)
			thaw = stale.freeze()
		})
		if !f.await(patience, func() bool { return !f.ledger.latest.has(stale) }) {
			f.violate("recovery", "the spare does not take the seat of %v", stale)
		}
		f.locked(func() {
			f.replacing = false
			f.rootOn(f.named).Crash()
			f.ledger.latest.workers[0].kill()
		})
		thaw()
		if !f.await(patience, func() bool { return f.ledger.latest.has(stale) }) {
			f.violate("recovery", "%v does not come back", stale)
		}
		f.locked(func() { f.replacing, stale.struckUntil = true, now() })
	}}).run(t)
}
