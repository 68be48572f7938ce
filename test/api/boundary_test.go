package api_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/proxy"
	"github.com/muster/muster/actors/rank"
	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

// actorKind is one of our actors, with a request that it answers at once.
type actorKind struct {
	props   *actor.Props
	system  *actor.ActorSystem
	request any
	pointer any // to an equal request
	answers func(message any) bool
}

func isA[T any](message any) bool { _, ok := message.(T); return ok }

func idleMembers() supervisor.Config {
	return supervisor.Config{Size: 2, Member: supervisor.Func(func(ctx context.Context, _ supervisor.Seat) error {
		<-ctx.Done()
		return nil
	})}
}

func forEachActor(t *testing.T, test func(*testing.T, actorKind)) {
	local, call := messages.Local{ID: 7}, proxy.Call{Method: "echo"}
	isReply := func(message any) bool { reply, ok := message.(messages.Reply); return ok && reply.ID == local.ID }
	t.Run("rank", func(t *testing.T) {
		cfg := rank.Config{ID: newJob(t, 1).id, Size: 1}
		test(t, actorKind{rank.Props(cfg), newSystem(), local, &local, isReply})
	})
	t.Run("root", func(t *testing.T) {
		test(t, actorKind{root.Props(root.Config{Listen: loopback}), newSystem(), messages.Identify{}, &messages.Identify{}, isA[messages.Listening]})
	})
	t.Run("proxy", func(t *testing.T) {
		test(t, actorKind{proxy.Props(proxy.Config{Handlers: echoing}), newSystem(), call, &call, isA[proxy.Result]})
	})
	t.Run("supervisor", func(t *testing.T) { // which answers only to refuse
		test(t, actorKind{supervisor.Props(idleMembers()), newSystem(), local, &local, isReply})
	})
}

func spawn(t *testing.T, system *actor.ActorSystem, props *actor.Props) *actor.PID {
	pid := system.Root.Spawn(props)
	t.Cleanup(func() {
		if _, runs := system.ProcessRegistry.GetLocal(pid.Id); runs {
			must(t, system.Root.StopFuture(pid).Wait())
		}
	})
	return pid
}

func (k actorKind) spawn(t *testing.T, options ...actor.PropsOption) *actor.PID {
	return spawn(t, k.system, k.props.Clone(options...))
}

// ask checks that a request is answered.
func (k actorKind) ask(t *testing.T, pid *actor.PID, request any) {
	t.Helper()
	if answer := askOnce(t, k.system, pid, request); !k.answers(answer) {
		t.Fatalf("the answer is %#v", answer)
	}
}

func askOnce(t *testing.T, system *actor.ActorSystem, pid *actor.PID, request any) any {
	t.Helper()
	sender, mail := mailTo(t, system)
	system.Root.RequestWithCustomSender(pid, request, sender)
	return receive(t, "an answer", mail)
}

// mailTo returns an actor, and the messages that it gets.
func mailTo(t *testing.T, system *actor.ActorSystem) (*actor.PID, chan any) {
	mail := make(chan any, 1024)
	return spawn(t, system, actor.PropsFromFunc(func(ctx actor.Context) {
		if !lifecycle(ctx.Message()) {
			mail <- ctx.Message()
		}
	})), mail
}

func lifecycle(message any) bool {
	return isA[actor.SystemMessage](message) || isA[actor.AutoReceiveMessage](message)
}

// around is receiver middleware for all but lifecycle messages.
func around(f func(message any, next func())) actor.PropsOption {
	return actor.WithReceiverMiddleware(func(next actor.ReceiverFunc) actor.ReceiverFunc {
		return func(ctx actor.ReceiverContext, envelope *actor.MessageEnvelope) {
			if lifecycle(envelope.Message) {
				next(ctx, envelope)
			} else {
				f(envelope.Message, func() { next(ctx, envelope) })
			}
		}
	})
}

func aroundSends(f func(message any, next func())) actor.PropsOption {
	return actor.WithSenderMiddleware(func(next actor.SenderFunc) actor.SenderFunc {
		return func(ctx actor.SenderContext, to *actor.PID, envelope *actor.MessageEnvelope) {
			_, _ = ctx.Message(), ctx.MessageHeader() // for the race detector
			f(envelope.Message, func() { next(ctx, to, envelope) })
		}
	})
}

// stall holds up whoever waits on it, until it is released or the test ends.
type stall struct {
	entered, released chan struct{}
	enter, release    func()
}

func newStall() stall {
	s := stall{entered: make(chan struct{}), released: make(chan struct{})}
	s.enter, s.release = sync.OnceFunc(func() { close(s.entered) }), sync.OnceFunc(func() { close(s.released) })
	return s
}

func (s stall) wait()                       { s.enter(); <-s.released }
func (s stall) Write(b []byte) (int, error) { s.wait(); return len(b), nil }

func TestFullMailboxDelaysOnlyItsOwner(t *testing.T) {
	const requests = 64
	forEachActor(t, func(t *testing.T, k actorKind) {
		// Middleware often holds a lock around the send.
		var lock sync.Mutex
		pid := k.spawn(t, aroundSends(func(_ any, next func()) { lock.Lock(); defer lock.Unlock(); next() }))
		busy, answers := newStall(), make(chan any, requests)
		defer busy.release()
		spawn(t, k.system, actor.PropsFromFunc(func(ctx actor.Context) {
			if isA[*actor.Started](ctx.Message()) {
				for range requests {
					ctx.Request(pid, k.request)
				}
				busy.wait()
			} else if k.answers(ctx.Message()) {
				answers <- ctx.Message()
			}
		}, actor.WithMailbox(actor.Bounded(16))))
		receive(t, "the requests to be made", busy.entered)
		k.ask(t, pid, k.request)
		busy.release()
		for range requests {
			receive(t, "an answer", answers)
		}
	})
}

func TestStalledLogPoisonsNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	writer := newStall()
	log := zerolog.New(writer)
	j := rootless(t, 2, impatient, func(c *muster.Config) {
		c.Logger = log
		c.Handlers = map[string]muster.Handler{"panic": func(context.Context, int, []byte) ([]byte, error) { panic("logged") }}
	})
	j.listen(muster.RootConfig{ID: j.id, Logger: log})
	defer writer.release()
	groups := j.form()
	receive(t, "a log line", writer.entered)
	fails(t, errorOf(groups[0].Call(j.ctx, 1, "panic", nil))).says("logged")
	fails(t, recvError(within(t, 2*brief), groups[0], 1, 0)).is(context.DeadlineExceeded).isNot(muster.ErrAborted)
	healthy(j.ctx, t, groups...)
	groups[0].Abort(errors.New("heard"))
	poisoned(t, groups[1]).says("heard")
	each(t, groups, (*muster.Group).Close)
}

func TestStalledLogDelaysNeitherLeavingNorRejoining(t *testing.T) {
	t.Parallel()
	writer := newStall()
	defer writer.release()
	j := newJob(t, 2, func(c *muster.Config) { c.Logger = zerolog.New(writer).Level(zerolog.WarnLevel) })
	survivor := j.run(barrier, 0)
	failing := j.run(func(context.Context, *muster.Group) error { panic("logged") }, 1)
	fails(t, failing[0].err()).says("logged")
	values(append(j.run(barrier, 1), survivor...))
}

type slowWriter struct{ logbook }

func (w *slowWriter) Write(b []byte) (int, error) {
	time.Sleep(20 * time.Millisecond)
	return w.logbook.Write(b)
}

func TestLogIsWrittenBeforeCloseReturns(t *testing.T) {
	var log slowWriter
	_, groups := form(t, 1, func(c *muster.Config) { c.Logger = zerolog.New(&log) })
	groups[0].Abort(errors.New("last words"))
	must(t, groups[0].Close())
	contains(t, log.String(), "last words")
}

func TestStalledMiddlewareDelaysNoHeartbeatOrPoison(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	j, system, stuck := newJob(t, 3, impatient), newSystem(), newStall()
	defer stuck.release()
	wait := func(_ any, next func()) { stuck.wait(); next() }
	props := rank.Props(rank.Config{ID: j.id, Rank: 2, Size: 3, FailureTimeout: brief})
	o := own(t, system, props.Configure(around(wait), aroundSends(wait)))
	o.request(messages.Done{ID: 1})
	groups := values(j.joinAll(0, 1))
	fails(t, recvError(within(t, 2*brief), groups[0], 2, 0)).is(context.DeadlineExceeded).isNot(muster.ErrAborted)
	groups[0].Abort(errors.New("heard"))
	poisoned(t, groups[1]).says("heard")
	j.await("that rank 2 has the poison", func(r *muster.Report) bool { return r.Ranks[2].State == messages.RankPoisoned })
	stuck.release()
	fails(t, o.reply(1).Err).says("heard")
}

func TestMiddlewareSeesNoFrames(t *testing.T) {
	var seen logbook
	printing := around(func(message any, next func()) {
		next()
		_, _ = fmt.Fprintf(&seen, "%T %.0s\n", message, fmt.Sprint(message))
	})
	// As tracing does, this passes the middleware on to every child.
	inherited := func(next actor.SpawnFunc) actor.SpawnFunc {
		return func(system *actor.ActorSystem, id string, props *actor.Props, parent actor.SpawnerContext) (*actor.PID, error) {
			return next(system, id, props.Configure(printing), parent)
		}
	}
	system := newSystem()
	system.Root.WithSpawnMiddleware(inherited)
	spy := func(props *actor.Props) *actor.PID {
		return spawn(t, system, props.Configure(actor.WithSpawnMiddleware(inherited)))
	}
	id := askOnce(t, system, spy(root.Props(root.Config{Listen: loopback})), messages.Identify{}).(messages.Listening).ID
	j := &job{t: t, ctx: bounded(t), id: id, size: 2}
	joining := j.join(0, func(c *muster.Config) { c.System = system })
	attached, err := muster.Attach(j.ctx, system, spy(rank.Props(rank.Config{ID: id, Rank: 1, Size: 2})))
	must(t, err)
	healthy(j.ctx, t, joining.value(), attached)
	seen.await(t, "messages.Barrier")
	for line := range strings.Lines(seen.String()) {
		if !strings.HasPrefix(line, "messages.") {
			t.Errorf("the middleware saw a %s", line)
		}
	}
}

func TestSenderNeverRunsTheActor(t *testing.T) {
	forEachActor(t, func(t *testing.T, k actorKind) {
		var lock sync.Mutex
		locking := func(_ any, next func()) { lock.Lock(); defer lock.Unlock(); next() }
		pid := k.spawn(t, around(locking), aroundSends(locking))
		sender, mail := mailTo(t, k.system)
		do(t, func() error {
			locking(nil, func() { k.system.Root.RequestWithCustomSender(pid, k.request, sender) })
			return nil
		}).value()
		equal(t, "answered", k.answers(receive(t, "the answer", mail)), true)
	})
}

func TestSenderMiddlewareSeesEachAnswerInTurn(t *testing.T) {
	const senders = 8
	forEachActor(t, func(t *testing.T, k actorKind) {
		var inside, answers atomic.Int32
		pid := k.spawn(t, aroundSends(func(message any, next func()) {
			if inside.Add(1) > 1 {
				t.Error("the middleware runs twice at once")
			}
			time.Sleep(time.Millisecond)
			answers.Add(1)
			inside.Add(-1)
			if next(); answers.Load() == senders && k.answers(message) {
				panic("the last one") // which must neither crash the process nor repeat the answer
			}
		}))
		var all []chan any
		for range senders {
			sender, mail := mailTo(t, k.system)
			k.system.Root.RequestWithCustomSender(pid, k.request, sender)
			all = append(all, mail)
		}
		for _, mail := range all {
			equal(t, "answered", k.answers(receive(t, "an answer", mail)), true)
		}
		equal(t, "answers seen", answers.Load(), senders)
		must(t, k.system.Root.StopFuture(pid).Wait())
		equal(t, "further answers", len(all[senders-1]), 0)
	})
}

type batch []any

func (b batch) GetMessages() []any { return b }

var stockMailboxes = map[string]actor.MailboxProducer{"default": nil, "bounded": actor.Bounded(4), "priority": actor.UnboundedPriority()}

func TestPointersAndBatchesAreAnswered(t *testing.T) {
	forEachActor(t, func(t *testing.T, k actorKind) {
		for _, mailbox := range stockMailboxes {
			var requests atomic.Int32
			pid := k.spawn(t, actor.WithMailbox(mailbox), around(func(message any, next func()) {
				if fmt.Sprintf("%T", message) == fmt.Sprintf("%T", k.request) {
					requests.Add(1)
				}
				next()
			}))
			k.ask(t, pid, k.pointer)
			sender, mail := mailTo(t, k.system)
			k.system.Root.RequestWithCustomSender(pid, batch{k.request, batch{k.pointer}}, sender)
			for range 2 {
				equal(t, "answered", k.answers(receive(t, "an answer", mail)), true)
			}
			equal(t, "requests received", requests.Load(), 3)
			must(t, k.system.Root.PoisonFuture(pid).Wait())
			if isA[messages.Local](k.request) {
				break // that rank's job has closed
			}
		}
	})
}

func TestSupervisorIsCancelledInAnyForm(t *testing.T) {
	end := messages.EndJob{Cause: context.Canceled}
	for _, message := range []any{&end, batch{end}, &actor.PoisonPill{}} {
		cfg := idleMembers()
		cfg.Size, cfg.Grace = 16, time.Millisecond
		// Kill makes the supervisor send itself more exits than its mailbox holds.
		ignoring := make(chan struct{})
		defer close(ignoring)
		cfg.Member = supervisor.Func(func(context.Context, supervisor.Seat) error { <-ignoring; return nil })
		o := own(t, newSystem(), supervisor.Props(cfg).Configure(actor.WithMailbox(actor.Bounded(2))))
		event[messages.MemberStarted](o)
		o.request(message)
		fails(t, event[messages.Verdict](o).Err).is(context.Canceled).says("cancelled")
	}
}

func TestUnknownRequestIsAnsweredWithAnError(t *testing.T) {
	forEachActor(t, func(t *testing.T, k actorKind) {
		pid := k.spawn(t)
		for _, rubbish := range []any{"hello", nil, (*messages.Send)(nil), messages.Formed{}, &struct{ ID int }{}} {
			if isA[messages.Formed](rubbish) && strings.HasSuffix(t.Name(), "supervisor") {
				continue // its root says that
			}
			var err error
			switch answer := askOnce(t, k.system, pid, rubbish).(type) {
			case messages.Reply:
				err = answer.Err
			case proxy.Result:
				err = answer.Err
			}
			contains(t, fmt.Sprint(err), "does not understand", fmt.Sprintf("%T", rubbish))
		}
		equal(t, "the answer to a Touch", isA[*actor.Touched](askOnce(t, k.system, pid, &actor.Touch{})), true)
		sender, mail := mailTo(t, k.system)
		k.system.Root.RequestWithCustomSender(pid, batch{messages.Reply{}, k.request}, sender)
		equal(t, "an answer gets no answer", k.answers(receive(t, "an answer", mail)), true)
	})
}

type countingDispatcher struct {
	actor.Dispatcher
	count atomic.Int32
}

func (d *countingDispatcher) Schedule(run func()) { d.count.Add(1); d.Dispatcher.Schedule(run) }

func TestDispatcherAndMailboxAreTheUsers(t *testing.T) {
	for name, stock := range map[string]actor.Dispatcher{"goroutines": actor.NewDefaultDispatcher(1), "synchronized": actor.NewSynchronizedDispatcher(1)} {
		t.Run(name, func(t *testing.T) {
			forEachActor(t, func(t *testing.T, k actorKind) {
				dispatcher, mailboxes := &countingDispatcher{Dispatcher: stock}, 0
				pid := k.spawn(t, actor.WithDispatcher(dispatcher), actor.WithMailbox(func() actor.Mailbox {
					mailboxes++
					return actor.Bounded(4)()
				}))
				k.ask(t, pid, k.request)
				equal(t, "mailboxes made", mailboxes, 1)
				equal(t, "the dispatcher is used", dispatcher.count.Load() > 0, true)
				must(t, k.system.Root.PoisonFuture(pid).Wait())
			})
		})
	}
}

func TestPoisonIsCloseWithAnyMailbox(t *testing.T) {
	for _, mailbox := range stockMailboxes {
		j := newJob(t, 2)
		o := own(t, newSystem(), rank.Props(rank.Config{ID: j.id, Rank: 1, Size: 2}).Configure(actor.WithMailbox(mailbox)))
		peer := j.join(0).value()
		event[messages.Ready](o)
		o.request(batch{messages.Send{ID: 1, Data: []byte("last")}, &actor.PoisonPill{}})
		must(t, recvExactly(j.ctx, peer, 1, 0, []byte("last")))
		fails(t, recvError(j.ctx, peer, 1, 0)).is(muster.ErrPeerClosed).isNot(muster.ErrAborted)
		o.success(1)
		event[*actor.Terminated](o)
	}
}

func TestRequestsQueuedAtAStopAreAnswered(t *testing.T) {
	forEachActor(t, func(t *testing.T, k actorKind) {
		if strings.HasSuffix(t.Name(), "supervisor") {
			return // it takes no request that has an answer
		}
		stuck := newStall()
		pid := k.spawn(t, around(func(_ any, next func()) { stuck.wait(); next() }))
		sender, mail := mailTo(t, k.system)
		k.system.Root.RequestWithCustomSender(pid, batch{k.request, k.request, k.request}, sender)
		receive(t, "the first request", stuck.entered)
		k.system.Root.Stop(pid)
		stuck.release()
		for range 3 {
			equal(t, "answered", k.answers(receive(t, "an answer", mail)), true)
		}
	})
}

// explosive is an error whose every method panics.
type explosive struct{}

func (explosive) Error() string { panic("boom") }
func (explosive) Is(error) bool { panic("boom") }

// failing is a sampler that makes the next actor that logs panic.
type failing struct{ armed atomic.Bool }

func (f *failing) Sample(zerolog.Level) bool {
	if f.armed.Swap(false) {
		panic("injected")
	}
	return false
}

func TestSupervisorOptionDecidesAboutAPanic(t *testing.T) {
	for name, c := range map[string]struct {
		props   func(*testing.T, zerolog.Logger) *actor.Props
		provoke any
		ready   func(*owner)
	}{
		"rank": {func(t *testing.T, log zerolog.Logger) *actor.Props {
			return rank.Props(rank.Config{ID: newJob(t, 1).id, Size: 1, Logger: log})
		}, messages.Abort{}, func(o *owner) { event[messages.Ready](o) }},
		"root": {func(_ *testing.T, log zerolog.Logger) *actor.Props {
			return root.Props(root.Config{Listen: loopback, Logger: log})
		}, messages.EndJob{}, func(o *owner) { must(o.t, event[messages.Listening](o).Err) }},
	} {
		// begin returns an actor that has just panicked.
		begin := func(t *testing.T, options ...actor.PropsOption) (*owner, chan any) {
			var sampler failing
			system, decided := newSystem(), make(chan any, 8)
			system.EventStream.Subscribe(func(event any) {
				if e, ok := event.(*actor.SupervisorEvent); ok {
					decided <- e.Child
				}
			})
			o := own(t, system, c.props(t, zerolog.New(&logbook{}).Sample(&sampler)).Clone(options...))
			c.ready(o)
			sampler.armed.Store(true)
			o.request(c.provoke)
			return o, decided
		}
		deciding := func(directive actor.Directive) actor.PropsOption {
			return actor.WithSupervisor(actor.NewOneForOneStrategy(1, time.Minute, func(any) actor.Directive { return directive }))
		}
		t.Run(name+" escalates by default", func(t *testing.T) {
			o, decided := begin(t)
			equal(t, "the parent decides about its child", o.child.Equal(receive(t, "a decision", decided).(*actor.PID)), true)
			c.ready(o)
		})
		t.Run(name+" restarts", func(t *testing.T) {
			o, decided := begin(t, deciding(actor.RestartDirective))
			equal(t, "the parent decides about its child", o.child.Equal(receive(t, "a decision", decided).(*actor.PID)), false)
			c.ready(o)
		})
		t.Run(name+" stops", func(t *testing.T) {
			o, _ := begin(t, deciding(actor.StopDirective))
			event[*actor.Terminated](o)
		})
	}
}

// panickyChild is a Member whose child panics.
type panickyChild struct{ supervisor.Func }

func (m panickyChild) Start(ctx actor.Context, seat supervisor.Seat, exit func(error)) supervisor.Handle {
	ctx.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		if isA[*actor.Started](ctx.Message()) {
			panic("injected")
		}
	}))
	return m.Func.Start(ctx, seat, exit)
}

func TestSupervisorOptionDecidesAboutASupervisorsChildren(t *testing.T) {
	cfg, reasons := idleMembers(), make(chan any, 2)
	cfg.Member = panickyChild{cfg.Member.(supervisor.Func)}
	own(t, newSystem(), supervisor.Props(cfg).Clone(actor.WithSupervisor(actor.NewOneForOneStrategy(0, 0, func(reason any) actor.Directive {
		reasons <- reason
		return actor.StopDirective
	}))))
	equal[any](t, "reason", receive(t, "the strategy to be asked", reasons), "injected")
}

func TestResumedActorAnswersAgain(t *testing.T) {
	var sampler failing
	system, started := newSystem(), make(chan *actor.PID, 1)
	props := root.Props(root.Config{Listen: loopback, Logger: zerolog.New(&logbook{}).Sample(&sampler)})
	spawn(t, system, actor.PropsFromFunc(func(ctx actor.Context) {
		if isA[*actor.Started](ctx.Message()) {
			started <- ctx.Spawn(props)
		}
	}, actor.WithSupervisor(actor.NewOneForOneStrategy(0, 0, func(any) actor.Directive { return actor.ResumeDirective }))))
	pid := receive(t, "the root", started)
	before := askOnce(t, system, pid, messages.Identify{})
	sampler.armed.Store(true)
	equal(t, "answer", askOnce(t, system, pid, batch{messages.EndJob{}, messages.Identify{}}), before)
}

func TestReceiveOfAGoneRequesterConsumesNothing(t *testing.T) {
	type abandon func(t *testing.T, o *owner, request any)
	for name, abandon := range map[string]abandon{
		"future times out": func(t *testing.T, o *owner, request any) {
			if err := o.system.Root.RequestFuture(o.child, request, time.Millisecond).Wait(); !errors.Is(err, actor.ErrTimeout) {
				t.Fatalf("got %v, want a time-out", err)
			}
		},
		"actor stops": func(t *testing.T, o *owner, request any) {
			requester, _ := mailTo(t, o.system)
			o.system.Root.RequestWithCustomSender(o.child, request, requester)
			o.noOtherReplies()
			must(t, o.system.Root.StopFuture(requester).Wait())
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGang(t, newSystem()).form(rank.Config{Size: 2})
			sender, receiver := g.ranks[0], g.ranks[1]
			for _, size := range []int{3, mib} {
				buf := make([]byte, size)
				abandon(t, receiver, messages.Recv{ID: 1})
				abandon(t, receiver, messages.RecvInto{ID: 1, From: messages.AnyRank, Buf: buf})
				receiver.noOtherReplies()
				sender.request(messages.Send{ID: 1, To: 1, Data: pattern(size, size)})
				sender.success(1)
				receiver.request(messages.Recv{ID: 1})
				must(t, sameBytes("message", receiver.success(1).Message.Data, pattern(size, size)))
				must(t, sameBytes("the abandoned buffer", buf, make([]byte, size)))
			}
			abandon(t, receiver, messages.Recv{ID: 1})
			sender.request(messages.Send{ID: 1, To: 1})
			sender.success(1)
			g.barrier()
			receiver.request(messages.Close{ID: 1})
			fails(t, receiver.reply(1).Err).is(muster.ErrUnreceived)
		})
	}
}
