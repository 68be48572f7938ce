// Package launch is muster run: a supervisor whose members are the processes of
// one program, on this host or, through other launchers, on several.
package launch

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/cmd/muster/internal/jobs"
	"github.com/muster/muster/internal/environ"
	"github.com/muster/muster/internal/process"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

type launcher struct {
	Options
	settings environ.Settings
	secret   string
	console  *console
	log      zerolog.Logger
	host     *host
	cancel   context.CancelCauseFunc // stops the job, given an interrupt
	unlist   func()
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
	secret, err := env.Secret()
	if err != nil {
		return nil, err
	}
	if o.LogDir != "" {
		if err := makeLogDir(o.LogDir); err != nil {
			return nil, fmt.Errorf("--log-dir: %w", err)
		}
	}
	return &launcher{
		Options: o, settings: settings, secret: secret,
		console: out, log: settings.Logger(out, o.placement.Warning),
		host: newHost(o, os.Environ(), out),
	}, nil
}

func (l *launcher) run(ctx context.Context) outcome {
	var end outcome
	if l.Nodes == 1 {
		end = l.runAlone(ctx)
	} else {
		end = l.runNode(ctx)
	}
	if l.unlist != nil {
		l.unlist()
	}
	return end
}

func (l *launcher) runAlone(ctx context.Context) outcome {
	member := &localMember{host: l.host}
	defer member.port.release()
	jobRoot := root.Config{Listen: "127.0.0.1:0", Net: netio.Settings{TCPOnly: l.settings.Net.TCPOnly}}
	if l.settings.Net.Family == netio.IPv6 {
		jobRoot.Listen = "[::1]:0"
	}
	return judge(supervisor.Run(ctx, nil, l.gang(l.Ranks, member, jobRoot), func(event any) {
		switch e := event.(type) {
		case messages.Listening:
			l.list(e.ID, l.Ranks)
		case messages.Restarted:
			l.console.say(restartLine(e, l.MaxRestarts))
		}
	}))
}

func (l *launcher) gang(size int, member supervisor.Member, jobRoot root.Config) supervisor.Config {
	// The root's warnings would repeat the launcher's own lines, or speak of a
	// group to a program that forms none.
	if jobRoot.Logger = l.log; l.log.GetLevel() == zerolog.WarnLevel {
		jobRoot.Logger = l.log.Level(zerolog.ErrorLevel)
	}
	return supervisor.Config{
		Size: size, Member: member, Root: jobRoot,
		Policy: l.policy(), MaxRestarts: l.MaxRestarts, Grace: l.Grace, Drain: true,
	}
}

// list lets muster status find the job.
func (l *launcher) list(id messages.ID, size int) {
	if l.unlist != nil {
		return
	}
	var err error
	if l.unlist, err = jobs.Register(id, size, l.Command); err != nil {
		l.unlist = func() {}
		l.console.say("muster status will not find this job: " + err.Error())
	}
}

// localMember runs every rank on this host.
type localMember struct {
	host *host
	port masterPort
}

func (m *localMember) Start(_ actor.Context, seat supervisor.Seat, exit func(error)) supervisor.Handle {
	port, err := m.port.of(seat.Attempt)
	if err != nil {
		exit(err)
		return nil
	}
	return m.host.start(seat, seat.Rank, port, exit)
}
