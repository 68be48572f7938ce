package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster/muster"
	"github.com/muster/muster/cmd/muster/internal/display"
	"github.com/muster/muster/cmd/muster/internal/jobs"
	"github.com/muster/muster/cmd/muster/internal/launch"
	"github.com/muster/muster/internal/environ"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

const (
	watchInterval = time.Second
	clearScreen   = "\x1b[H\x1b[2J"
)

type statusOptions struct {
	tokenFile, trace  string
	launcher, stacks  int
	timeout           time.Duration
	json, watch, each bool
	encrypt           bool
	net               muster.NetSettings
}

func newStatusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what each rank is doing, and what holds the job up",
		Long: `Show what each rank is doing, and end with a verdict on what holds the job up.

The job is the one that --token-file or --job names; or else the one that a rank
would join, by MUSTER_ID, MUSTER_ADDR and MUSTER_SECRET, or a launcher's
variables; or else each of your own "muster run" jobs on this machine.`,
		Example: "  muster status --watch\n  muster status --token-file job.token --stacks 5\n  muster status --trace calls.json",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // not quoted, since it is likely to be a token
				return errors.New("status takes no arguments, which every user can see: put the token in MUSTER_ID or use --token-file")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.tokenFile, "token-file", "", "read the job's token from `FILE`")
	flags.IntVar(&o.launcher, "job", 0, "choose a local job by the `PID` of its launcher")
	flags.IntVar(&o.stacks, "stacks", 0, "print the goroutine stacks of `RANK` instead")
	flags.StringVar(&o.trace, "trace", "", "write the ranks' recent calls to `FILE` instead, for Perfetto")
	flags.DurationVar(&o.timeout, "timeout", 10*time.Second, "how long to wait for an answer")
	flags.BoolVar(&o.json, "json", false, "print one line of JSON for each job")
	flags.BoolVarP(&o.watch, "watch", "w", false, "ask again every second, until the job ends")
	flags.BoolVar(&o.each, "each", false, "give each rank a row of its own")
	flags.BoolVar(&o.encrypt, "encrypt", false, "use TLS even if the job's token does not say so, or there is none")
	cmd.MarkFlagsMutuallyExclusive("token-file", "job")
	cmd.MarkFlagsMutuallyExclusive("stacks", "trace")
	for _, layout := range []string{"json", "watch", "each"} {
		cmd.MarkFlagsMutuallyExclusive("stacks", layout)
		cmd.MarkFlagsMutuallyExclusive("trace", layout)
	}
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("job", completeJobs))
	return cmd
}

func (o statusOptions) run(cmd *cobra.Command) error {
	if o.timeout <= 0 {
		return errors.New("--timeout must be positive")
	}
	if cmd.Flags().Changed("trace") && o.trace == "" {
		return errors.New("--trace needs the name of a file")
	}
	env := environ.Env(os.Getenv).Encrypting(o.encrypt)
	settings, err := env.Settings()
	if err != nil {
		return err
	}
	o.net = settings.Net
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	for {
		found, err := findJobs(env, o.tokenFile, o.launcher)
		if err != nil {
			return err
		}
		switch stacks := cmd.Flags().Changed("stacks"); {
		case len(found) > 1 && (stacks || o.trace != ""):
			return fmt.Errorf("%d jobs are running: choose one with --job, as in --job %d", len(found), found[0].PID)
		case stacks:
			return o.printStacks(ctx, out, found[0])
		case o.trace != "":
			return o.writeTrace(cmd, found[0])
		}
		// While one of several jobs lives, watching outlasts the others' errors.
		live, err := o.printReports(ctx, out, found)
		if !o.watch || live == 0 {
			return err
		}
		time.Sleep(watchInterval)
	}
}

// printReports writes all at once, so that a watched screen does not flicker.
func (o statusOptions) printReports(ctx context.Context, out io.Writer, found []jobs.Job) (live int, err error) {
	var text strings.Builder
	layout := display.Options{Each: o.each}
	if width, height, err := term.GetSize(int(os.Stdout.Fd())); err == nil && !o.json {
		layout.Width, layout.Height = width, height/len(found)-2
		if o.watch {
			text.WriteString(clearScreen)
		}
	}
	var errs []error
	for i, job := range found {
		ctx, cancel := context.WithTimeout(ctx, o.timeout)
		report, err := o.inspect(ctx, job)
		cancel()
		switch {
		case err != nil:
			errs = append(errs, err)
			continue
		case o.json:
			errs = append(errs, json.NewEncoder(&text).Encode(report))
		default:
			if i > 0 {
				text.WriteString("\n")
			}
			text.WriteString(heading(job) + "\n" + display.Job(report.Report, report.Census, time.Now(), layout))
		}
		if report.State != messages.JobEnded {
			live++
		}
	}
	if _, err := io.WriteString(out, text.String()); err != nil {
		return 0, err
	}
	return live, errors.Join(errs...)
}

// snapshot is what the root and the launchers know of a job.
type snapshot struct {
	*messages.Report
	jobs.Census
}

func (o statusOptions) inspect(ctx context.Context, job jobs.Job) (snapshot, error) {
	answer := make(chan *jobs.Census, 1)
	go func() { answer <- launch.Census(ctx, job.ID, o.net) }()
	report, err := muster.Inspector{ID: job.ID, Net: o.net}.Status(ctx)
	s := snapshot{report, jobs.Census{Processes: job.Processes}}
	if census := <-answer; census != nil {
		if s.Census = *census; errors.Is(err, muster.ErrNoRoot) { // ranks have none until they are started
			s.Report, err = &messages.Report{State: messages.JobForming, Ranks: []messages.RankStatus{}, Verdict: "no rank has checked in yet"}, nil
		}
	}
	switch {
	case err != nil:
	case s.LaunchersWaitFor != "" && s.State != messages.JobRunning:
		s.Verdict = "the job waits for " + s.LaunchersWaitFor
	case len(s.Ranks) == 0 && len(s.Processes) > 0:
		s.Verdict += ", so the program does not use muster, or is still starting"
	}
	return s, err
}

func heading(job jobs.Job) string {
	if job.PID == 0 {
		return "job at " + job.ID.Addr()
	}
	return fmt.Sprintf("job %d: %.64s", job.PID, job.Command)
}

func (o statusOptions) printStacks(ctx context.Context, out io.Writer, job jobs.Job) error {
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	stacks, err := muster.Inspector{ID: job.ID, Net: o.net}.Stacks(ctx, o.stacks)
	if err != nil {
		return err
	}
	var text strings.Builder
	for line := range strings.Lines(string(stacks)) {
		text.WriteString(fault.Text(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")) + "\n")
	}
	_, err = io.WriteString(out, text.String())
	return err
}
