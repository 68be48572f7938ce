package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/internal/environ"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/quiet"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/messages"
)

// ServeRoot is muster root without --nodes. It prints the token, and returns on SIGINT or SIGTERM.
func ServeRoot(listen string, to Outputs, env environ.Env, stdout, stderr io.Writer) (err error) {
	s, err := env.Settings()
	if err != nil {
		return err
	}
	cfg := root.Config{Listen: listen, Logger: s.Logger(stderr), Net: s.Net, Encrypt: s.Encrypt}
	cfg.Net.Listen = "" // MUSTER_LISTEN is for ranks
	if env("MUSTER_ID") != "" {
		if cfg.ID, err = env.ID(); err != nil {
			return err
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), heeded(os.Interrupt, syscall.SIGTERM)...)
	defer stop()
	out := newConsole(stderr, stderr)
	records, err := openRecords(to, "muster root", out)
	if err != nil {
		return err
	}
	defer func() {
		var end outcome
		if err != nil {
			end = failure("%s", plain(err))
		}
		records.close(end.leaving())
		out.err.flush(ctx)
	}()
	records.SetJob(history.NewName())
	w := &rootWatcher{cfg: cfg, story: chronicle{publish: records.Record}, listening: make(chan messages.Listening, 1), stopped: make(chan struct{})}
	system := quiet.System(nil)
	pid := system.Root.SpawnPrefix(actor.PropsFromProducer(func() actor.Actor { return w }), "muster-root")
	defer func() {
		system.Root.Send(pid, stopRoot{})
		<-w.stopped
	}()
	listening := <-w.listening
	if listening.Err != nil {
		return listening.Err
	}
	records.setRoot(listening.ID, cfg.Net)
	if _, err := fmt.Fprintln(stdout, listening.ID.Token()); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// rootWatcher is the parent of a root that has no supervisor.
type rootWatcher struct {
	cfg       root.Config
	story     chronicle
	listening chan messages.Listening // the first
	stopped   chan struct{}
	root      *actor.PID
	held      ranges.Set // the last epoch's seats
}

type stopRoot struct{}

func (w *rootWatcher) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		w.root = ctx.SpawnPrefix(mailbox.Direct(root.Props(w.cfg)), "root")
		ctx.Send(w.root, rootctl.Watched{})
	case messages.Listening:
		select {
		case w.listening <- m:
		default:
		}
	case rootctl.Lineup:
		w.linedUp(m)
	case messages.Formed:
		w.story.formed(m.Epoch)
	case messages.Aborted:
		// All that such a root learns of a loss is the poison. That of a broken link blames two.
		if w.story.aborted(m); errors.Is(m.Err, messages.ErrLost) && len(blamed(m.Err)) == 1 {
			w.story.publish(history.Event{Kind: history.Loss, Rank: &blamed(m.Err)[0], Cause: history.Unknown, Text: plain(m.Err)})
		}
	case stopRoot:
		ctx.Poison(w.root)
	case *actor.Terminated:
		ctx.Poison(ctx.Self()) // which queues behind the root's last news
	case *actor.Stopped:
		close(w.stopped)
	}
}

// linedUp records a resize when a supervisor would: for other seats than the last epoch
// had, or for a first epoch that leaves some vacant.
func (w *rootWatcher) linedUp(l rootctl.Lineup) {
	if w.held == nil {
		w.held, w.story.size = ranges.Of().Complement(l.Size), l.Size
	}
	if !slices.Equal(l.Held, w.held) {
		w.held = l.Held
		w.story.resized(l.Epoch, l.Held.Ranks(), "")
	}
}
