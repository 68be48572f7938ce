// Package launch is muster run: a supervisor whose members are the processes of
// one program, on this host or, through other launchers, on several.
package launch

import (
	"cmp"
	"context"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/cmd/muster/internal/jobs"
	"github.com/muster/muster/internal/environ"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/process"
	"github.com/muster/muster/messages"
)

type launcher struct {
	Options
	settings environ.Settings
	env      environ.Env
	console  *console
	records  *records
	log      zerolog.Logger
	host     *host
	cancel   context.CancelCauseFunc // stops the job, given an interrupt
	leaving  atomic.Bool             // SIGTERM has asked a worker to leave the job
	listed   sync.Once
	listing  *jobs.Listing
	claim    io.Closer // on the port of the job's root, for as long as the process runs
}

// Run runs the job, prints its verdict and returns the exit code. An error means
// that nothing was started. Run takes over the process's signals and orphans, so
// it is the last thing that a program does.
func Run(o Options, env environ.Env, stdout, stderr io.Writer) (code int, err error) {
	l, err := newLauncher(o, env, newConsole(stdout, stderr))
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	l.cancel = cancel
	l.watchSignals()
	if err := process.AdoptOrphans(func(text string) { l.console.say(text) }); err != nil {
		l.console.say("descendants that leave their process group will not be stopped: " + err.Error())
	}
	if warning := process.ScriptWarning(l.host.program); warning != "" {
		l.console.say(warning)
	}
	ends := make(chan outcome, 1)
	go func() { ends <- l.run(ctx) }()

	var end outcome
	select {
	case end = <-ends:
	case <-ctx.Done():
		select {
		case end = <-ends:
		case <-time.After(l.Grace + process.KillWait + time.Second):
			// A core file, or another launcher, takes longer.
			l.host.kill()
			end = cancelled(context.Cause(ctx))
		}
	}
	l.records.close(end)
	return l.console.conclude(ctx, end), nil
}

func newLauncher(o Options, env environ.Env, out *console) (*launcher, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	if err := o.place(env); err != nil {
		return nil, err
	}
	settings, err := env.Settings()
	if err != nil {
		return nil, err
	}
	if _, err = env.Secret(); o.Nodes.Max > 1 || o.headed { // one host's job has a random secret
		_, err = env.NewID(o.Addr)
	}
	if err != nil {
		return nil, err
	}
	records, err := openRecords(o.Outputs, o.Command[0], out)
	if err != nil {
		return nil, err
	}
	return &launcher{
		Options: o, settings: settings, env: env,
		console: out, records: records, log: settings.Logger(out, o.placement.Warning),
		host: newHost(o, os.Environ(), out, records.Recorder),
	}, nil
}

func (l *launcher) run(ctx context.Context) outcome {
	defer l.unlist()
	defer l.host.renames.Wait()
	switch {
	case l.headed:
		return l.runWorker(ctx)
	case l.Nodes.Max == 1:
		return l.runAlone(ctx)
	}
	return l.runNode(ctx)
}

func (l *launcher) terms() terms {
	t := terms{
		Nodes: l.Nodes, Ranks: l.Ranks.Max, Spares: l.Spares, Restart: l.Restart, MaxRestarts: l.MaxRestarts, Grace: l.Grace, NodeTimeout: l.NodeTimeout,
		VacancyTimeout: cmp.Or(l.settings.VacancyTimeout, limits.VacancyTimeout), StuckTimeout: l.settings.StuckTimeout,
		FailureTimeout: cmp.Or(l.settings.FailureTimeout, limits.FailureTimeout),
	}
	t.VacancyTimeout = cmp.Or(l.VacancyTimeout, &t.VacancyTimeout).Truncate(time.Microsecond) // Settings has 1 ns for 0
	t.StuckTimeout = *cmp.Or(l.StuckTimeout, &t.StuckTimeout)
	return t
}

func (l *launcher) gang(size int, member supervisor.Member, jobRoot root.Config) supervisor.Config {
	jobRoot.Logger = rootLogger(l.log)
	return supervisor.Config{
		Size: size, Member: member, Root: jobRoot,
		Policy: l.policy(), MaxRestarts: l.MaxRestarts, Grace: l.Grace, Drain: true,
	}
}

// rootLogger leaves out the root's warnings. They would repeat the launcher's own lines,
// or speak of a group to a program that forms none.
func rootLogger(log zerolog.Logger) zerolog.Logger {
	if log.GetLevel() == zerolog.WarnLevel {
		return log.Level(zerolog.ErrorLevel)
	}
	return log
}

// list lets muster status and a scrape find the job, and this host's processes.
func (l *launcher) list(id messages.ID, size int) {
	l.listed.Do(func() {
		l.records.setRoot(id, l.settings.Net)
		var err error
		if l.listing, err = jobs.Register(id, size, l.Command); err != nil {
			l.console.say("muster status will not find this job: " + err.Error())
			return
		}
		go l.host.changed.each(context.Background(), func() error {
			defer time.Sleep(tick)                    // so that a large job's starts share a write
			_ = l.listing.Publish(l.host.processes()) // the job does not depend on it
			return nil
		})
	})
}

func (l *launcher) unlist() {
	if l.listing != nil {
		l.listing.Remove()
	}
}

// takeNews acts on what a coordinator or a head has sent besides its orders for processes.
func (l *launcher) takeNews(notes []string, page *history.Page, evicted []stacks, stop *interrupt) {
	l.console.say(notes...)
	l.records.Hear(page)
	for _, s := range evicted {
		l.host.saveStacks(s)
	}
	if stop != nil {
		l.cancel(*stop)
	}
}
