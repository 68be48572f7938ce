package mailbox_test

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/mailbox"
)

var system = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
	return slog.New(slog.DiscardHandler)
}))

// Only mail with a sender is bounced.
var requester = system.Root.Spawn(actor.PropsFromFunc(func(actor.Context) {}))

type letter struct{ sender, number int }

// spawn returns an actor that passes on its letters, and stops at a poison.
func spawn(receive func(actor.Context, letter), bounce mailbox.Bounce) mailbox.Address {
	pid := system.Root.Spawn(mailbox.Direct(mailbox.Props(func() actor.Actor {
		return actor.ReceiveFunc(func(ctx actor.Context) {
			switch m := ctx.Message().(type) {
			case letter:
				receive(ctx, m)
			case mailbox.Poisoned:
				ctx.Stop(ctx.Self())
			}
		})
	}, bounce)))
	return mailbox.Of(system, pid)
}

// The race detector checks that the actor never runs on two goroutines at once.
func TestEveryLetterIsSeenOrBouncedOnceAndInOrder(t *testing.T) {
	const senders, each = 4, 500
	var (
		next        [senders]int
		seen        int
		outstanding sync.WaitGroup
	)
	account := func(l letter) {
		if l.number != next[l.sender] {
			t.Errorf("got %+v, want number %d", l, next[l.sender])
		}
		next[l.sender]++
		outstanding.Done()
	}
	address := spawn(func(_ actor.Context, l letter) {
		seen++
		account(l)
	}, func(_ *actor.ActorSystem, _ *actor.PID, message any) { account(message.(letter)) })
	outstanding.Add(senders * each)
	for sender := range senders {
		go func() {
			for number := range each {
				if sender == 0 && number == each/2 {
					address.Post(&actor.PoisonPill{})
				}
				address.Request(letter{sender, number}, requester)
			}
		}()
	}
	outstanding.Wait()
	if seen < each/2 || seen > senders*each-each/2 {
		t.Fatalf("the actor saw %d letters: the poison did not keep its place", seen)
	}
}

func TestBusyActorLetsItsSenderGo(*testing.T) {
	senderIsFree, done := make(chan struct{}), make(chan struct{})
	address := spawn(func(ctx actor.Context, l letter) {
		if l.number < 100 {
			ctx.Send(ctx.Self(), letter{number: l.number + 1})
			return
		}
		<-senderIsFree // a deadlock on the sender's goroutine
		close(done)
	}, nil)
	address.Post(letter{})
	close(senderIsFree)
	<-done
}

func TestPanicBouncesItsLetterUnlessHandled(t *testing.T) {
	bounced, survived := make(chan letter, 3), make(chan struct{})
	address := spawn(func(_ actor.Context, l letter) {
		switch l.number {
		case 0:
			panic("before the answer")
		case 1:
			panic(mailbox.Seen{Reason: actor.ErrTimeout})
		}
		close(survived)
	}, func(_ *actor.ActorSystem, _ *actor.PID, message any) { bounced <- message.(letter) })
	for number := range 3 {
		address.Request(letter{number: number}, requester)
	}
	<-survived
	address.Post(&actor.PoisonPill{})
	address.Request(letter{number: 3}, requester)
	if got := []letter{<-bounced, <-bounced}; !slices.Equal(got, []letter{{}, {number: 3}}) {
		t.Fatalf("bounced %v, want only the first letter and the late one", got)
	}
}

func TestOldPIDReachesTheNextActorOfItsName(t *testing.T) {
	got := make(chan int, 1)
	spawnNamesake := func(number int) *actor.PID {
		pid, err := system.Root.SpawnNamed(mailbox.Props(func() actor.Actor {
			return actor.ReceiveFunc(func(ctx actor.Context) {
				if _, ok := ctx.Message().(letter); ok {
					got <- number
				}
			})
		}, nil), "namesake")
		if err != nil {
			t.Fatal(err)
		}
		return pid
	}
	var old *actor.PID
	for number := range 2 {
		old = cmp.Or(old, spawnNamesake(number))
		if system.Root.Send(old, letter{}); <-got != number {
			t.Fatalf("actor %d did not get its letter", number)
		}
		if err := system.Root.StopFuture(old).Wait(); err != nil {
			t.Fatal(err)
		}
	}
}
