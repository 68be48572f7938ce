package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

// workerName is both the argument that makes this program a worker, and the name
// of that worker's actor.
const workerName = "worker"

// listen makes system reachable from other processes. Call it once in a process,
// before any actor is spawned. Remote neither authenticates nor encrypts, and a
// Place holds a gang's secret, so it stays on loopback.
func listen(system *actor.ActorSystem) {
	remote.NewRemote(system, remote.Configure("127.0.0.1", 0)).Start()
}

// worker runs the ranks that a pool places on it. Remote's own Spawn would not
// do: it carries no arguments, and does not say why an actor ended.
type worker struct {
	ranks map[uint64]supervisor.Handle
}

func (w *worker) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *Place:
		w.start(ctx, m)
	case *Halt:
		switch rank := w.ranks[m.Id]; {
		case rank == nil:
		case m.Kill:
			rank.Kill()
		default:
			rank.Stop()
		}
	case *Exited:
		if w.ranks[m.Id] != nil { // a killed rank exits twice
			delete(w.ranks, m.Id)
			ctx.Respond(m)
		}
	}
}

func (w *worker) start(ctx actor.Context, m *Place) {
	id, err := messages.ParseID(m.Token)
	if err != nil {
		ctx.Respond(&Exited{Id: m.Id, Error: err.Error()})
		return
	}
	seat := supervisor.Seat{ID: id, Rank: int(m.Rank), Attempt: int(m.Attempt), StartID: m.StartId}
	seat.Size, seat.MinSize = int(m.Job.GetSize()), int(m.Job.GetMinSize())
	root, self, pool := ctx.ActorSystem().Root, ctx.Self(), ctx.Sender()
	w.ranks[m.Id] = here(m.Job, pool).Start(ctx, seat, func(err error) {
		exited := &Exited{Id: m.Id}
		if err != nil {
			exited.Error = err.Error()
		}
		root.RequestWithCustomSender(self, exited, pool)
	})
}

// serve is the life of a worker process. It ends with its stdin, and so with the
// scheduler, however that dies.
func serve(system *actor.ActorSystem) error {
	listen(system)
	props := actor.PropsFromProducer(func() actor.Actor { return &worker{ranks: map[uint64]supervisor.Handle{}} })
	if _, err := system.Root.SpawnNamed(props, workerName); err != nil {
		return err
	}
	// Only now: a message for a name whose spawn is under way can crash remote.
	fmt.Println(system.Address())
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

type workerProcess struct {
	*exec.Cmd
	actor *actor.PID
}

func startWorker() (workerProcess, error) {
	self, err := os.Executable()
	if err != nil {
		return workerProcess{}, err
	}
	w := workerProcess{Cmd: exec.Command(self, workerName)}
	w.Stderr = os.Stderr
	_, inErr := w.StdinPipe() // open until Wait, or until this process ends
	stdout, outErr := w.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return w, err
	}
	if err := w.Start(); err != nil {
		return w, err
	}
	var address string
	if _, err := fmt.Fscanln(stdout, &address); err != nil {
		w.stop()
		return w, fmt.Errorf("the worker gave no address: %w", err)
	}
	w.actor = actor.NewPID(address, workerName)
	return w, nil
}

// stop kills the worker, which has nothing to save.
func (w workerProcess) stop() {
	_ = w.Process.Kill() // it may be dead already
	_ = w.Wait()         // which reports the kill
}
