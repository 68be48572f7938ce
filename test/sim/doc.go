// Package sim runs whole jobs, with the real actors and netio, on an in-memory
// network under a fake clock. A seed decides the job's layout, its program and
// the faults that strike it. One job in five is encrypted. Every run checks these
// invariants:
//
//   - returns: every call returns, and no actor panics.
//   - messages: none is lost, repeated, reordered or carried across epochs,
//     and Close reports those that nobody received.
//   - collectives: none gives a wrong result, started ones keep their order, and an
//     invalid one takes its place in it.
//   - calls: a handler runs at most once, its answer comes back, and cancelling
//     reaches it.
//   - errors: a call fails only in a way that the faults so far explain. A rank
//     whose Run is interrupted is a loss, and no abort.
//   - blame: only ranks that failed, or the ends of a broken link, are blamed. A
//     stalled log or a pause of the whole job excuses nothing, and a starved reader
//     only a Close that has waited for it in vain.
//   - detection: a loss, a poison or the root's abort reaches every member in time.
//   - epochs: ranks that talk to each other agree on the epoch and its members,
//     and a rank's epochs rise. No member had died or frozen before the last
//     check-in.
//   - status: the root reports what the ranks are doing.
//   - recovery: once the faults stop, the group forms again and finishes.
//   - success: Run returns nil only where work has, in an epoch where every rank's
//     has. A further Run works, in epochs of its own.
//   - levels: beside a rank of the first release, a newer collective fails and names it.
//   - secrecy: no rank of an encrypted job checks in in clear.
//   - leaks: no goroutine, actor, timer or socket is left at the end.
//
// The elastic_*_test.go files run jobs with MinSize, AnyRank and StuckTimeout, under a
// model of a supervisor, and with roots that move or double. They also check:
//
//   - one job: no two epochs with one number complete a collective, and none goes on
//     beside a later one, unless a root has never heard of the job.
//   - left out, since: a live member stays, and keeps its Since. One that was left out
//     gets a new one.
//   - vacancy: after a loss, vacant seats are waited for.
//   - stuck, eviction: a rank that hangs is lost, and an epoch has one eviction.
//   - resize: AllowResize has one result on all ranks, which is nil unless somebody
//     waits. In the end all who can join or leave have.
//   - departures: only those that were planned, and one host at a time.
//   - checkpoints: all ranks restore the bytes of one Save, which is the last unless
//     too many were lost, and never one that was passed over. CatchUp agrees.
//   - recovery: a job that rule 23 keeps from forming says what it waits for.
//
// The scene_*_test.go files direct single jobs step by step on the same network,
// for races that few seeds reach.
//
// To choose seeds, and to see the whole trace of each:
//
//	make soak-sim SEEDS=1-200000
//	go test ./test/sim -run Simulation -seeds 1234 -cpu 1 -fulltrace -v
//
// With -cpu 1 and without -race, a seed also governs muster's own randomness, and most
// seeds give the same trace every time: TestSeedsRepeat counts them. What is left is Go's
// choice between ready cases of a select and between timers of one instant, the order in
// which it cancels contexts, and its preemption of a goroutine.
// So a failure may need -count to come back. With more threads, or with -race,
// goroutines interleave in ways that one thread never shows.
package sim
