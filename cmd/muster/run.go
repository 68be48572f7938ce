package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/cmd/muster/internal/launch"
	"github.com/muster/muster/internal/environ"
	"github.com/muster/muster/internal/limits"
)

const metricsUsage = "serve the whole job to Prometheus at http://`HOST:PORT`/metrics"

func newRunCommand() *cobra.Command {
	var o launch.Options
	var nodeRank string
	var encrypt bool
	var vacancyTimeout, stuckTimeout time.Duration
	cmd := &cobra.Command{
		Use:   "run -n N [flags] -- PROGRAM [ARG...]",
		Short: "Run a program as N ranks, and restart those that fail",
		Long: `Run a program as N ranks, and restart those that fail.

Each rank gets muster's variables and torchrun's. A failed job ends with a verdict
that names the first failure, and with that rank's exit code.

Across hosts, start one launcher on each, all with the same MUSTER_SECRET. Under
srun and in a Kubernetes Indexed Job, --nodes, --node-rank and --addr have defaults.
With --nodes MIN:MAX, machines may come and go, and meet at a muster root --nodes.`,
		Example: `  muster run -n 8 -- ./train
  muster run -n 8 --restart failed --max-restarts 10 --log-dir logs -- ./train
  muster run -n 8 --nodes 2 --node-rank 0 --addr node-a:29400 -- ./train
  muster run -n 6 --spares 1 --stuck-timeout 5m -- ./train
  muster run -n 8 --nodes 2:4 --addr head:29400 -- ./train`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if cmd.Flags().Changed("nodes") && o.Nodes.Min < 1 {
				return errors.New("--nodes must be at least 1")
			}
			if o.NodeRank = launch.AskNodeRank; cmd.Flags().Changed("node-rank") {
				if o.NodeRank, err = parseNodeRank(nodeRank); err != nil {
					return err
				}
			}
			if cmd.Flags().Changed("restart") && o.Restart == "" {
				return errors.New(`--restart "": want all, failed or never`)
			}
			if cmd.Flags().Changed("vacancy-timeout") {
				o.VacancyTimeout = &vacancyTimeout
			}
			if cmd.Flags().Changed("stuck-timeout") {
				o.StuckTimeout = &stuckTimeout
			}
			o.Command = args
			return exitWith(launch.Run(o, environ.Env(os.Getenv).Encrypting(encrypt), cmd.OutOrStdout(), cmd.ErrOrStderr()))
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the program is its own
	flags.VarP(&o.Ranks, "ranks", "n", "run `N` ranks on this host; with MIN:MAX the job may shrink to MIN")
	flags.IntVar(&o.Spares, "spares", 0, "keep `K` more processes on this host, to take vacant seats")
	flags.StringVar(&o.Restart, "restart", "", "`WHO` is restarted when a rank fails: all, failed or never (default all, or failed with MIN:MAX or --spares)")
	flags.IntVar(&o.MaxRestarts, "max-restarts", supervisor.DefaultMaxRestarts, "recover from at most `N` incidents in the whole job")
	flags.DurationVar(&o.Grace, "grace", supervisor.DefaultGrace, "time between SIGTERM and SIGKILL")
	flags.DurationVar(&stuckTimeout, "stuck-timeout", 0, "kill a rank that keeps another waiting this long (default never)")
	flags.DurationVar(&vacancyTimeout, "vacancy-timeout", limits.VacancyTimeout, "time to wait for more ranks before going on with MIN or more")
	flags.StringVar(&o.LogDir, "log-dir", "", "also keep the output in `DIR`, in a file per rank and attempt, and the job's history in events.jsonl")
	flags.StringVar(&o.Metrics, "metrics", "", metricsUsage)
	flags.BoolVar(&o.Raw, "raw", false, "pass the output on as it is, with no prefix, as progress bars need")
	flags.Var(&o.Nodes, "nodes", "the job has `K` hosts, with a launcher on each; with MIN:MAX they may come and go")
	flags.StringVar(&nodeRank, "node-rank", "", "this is host `I`, from 0 to K-1; or any, which needs a muster root --nodes")
	flags.StringVar(&o.Addr, "addr", "", "the launchers meet at `HOST:PORT`, on host 0 or the muster root")
	flags.BoolVar(&encrypt, "encrypt", false, "use TLS for muster's own traffic; across hosts it needs MUSTER_SECRET")
	flags.DurationVar(&o.NodeTimeout, "node-timeout", 5*time.Minute, "time to wait for a launcher to arrive or return")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("restart",
		cobra.FixedCompletions([]string{"all", "failed", "never"}, cobra.ShellCompDirectiveNoFileComp)))
	cobra.CheckErr(cmd.MarkFlagDirname("log-dir"))
	return cmd
}

func parseNodeRank(text string) (int, error) {
	if strings.EqualFold(strings.TrimSpace(text), "any") {
		return launch.AnyNodeRank, nil
	}
	var number launch.Span
	if number.Set(text) != nil || number.Ranged || number.Min < 0 {
		return 0, fmt.Errorf("--node-rank %q: want a number that is not negative, or any", text)
	}
	return number.Min, nil
}

// exitWith turns the result of a job into that of its command.
func exitWith(code int, err error) error {
	if err == nil && code != 0 {
		return jobFailed(code)
	}
	return err
}

// jobFailed is the exit code of a job whose verdict has been printed.
type jobFailed int

func (code jobFailed) Error() string { return "exit code " + strconv.Itoa(int(code)) }
func (code jobFailed) ExitCode() int { return int(code) }
