package main

import (
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/cmd/muster/internal/launch"
)

func newRunCommand() *cobra.Command {
	var o launch.Options
	cmd := &cobra.Command{
		Use:   "run -n N [flags] -- PROGRAM [ARG...]",
		Short: "Run a program as N ranks, and restart those that fail",
		Long: `Run a program as N ranks, and restart those that fail.

Each rank gets muster's variables and torchrun's. A failed job ends with a verdict
that names the first failure, and with that rank's exit code.

Across hosts, start one launcher on each, all with the same MUSTER_SECRET. Under
srun and in a Kubernetes Indexed Job, --nodes, --node-rank and --addr have defaults.`,
		Example: `  muster run -n 8 -- ./train
  muster run -n 8 --restart failed --max-restarts 10 --log-dir logs -- ./train
  muster run -n 8 --nodes 2 --node-rank 0 --addr node-a:29400 -- ./train`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("nodes") && o.Nodes < 1 {
				return errors.New("--nodes must be at least 1")
			}
			if !cmd.Flags().Changed("node-rank") {
				o.NodeRank = -1
			} else if o.NodeRank < 0 {
				return errors.New("--node-rank must not be negative")
			}
			o.Command = args
			code, err := launch.Run(o, os.Getenv, cmd.OutOrStdout(), cmd.ErrOrStderr())
			if err == nil && code != 0 {
				return jobFailed(code)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the program is its own
	flags.IntVarP(&o.Ranks, "ranks", "n", 0, "run `N` ranks on this host")
	flags.StringVar(&o.Restart, "restart", "all", "`WHO` is restarted when a rank fails: all, failed or never")
	flags.IntVar(&o.MaxRestarts, "max-restarts", supervisor.DefaultMaxRestarts, "recover from at most `N` incidents in the whole job")
	flags.DurationVar(&o.Grace, "grace", supervisor.DefaultGrace, "time between SIGTERM and SIGKILL")
	flags.StringVar(&o.LogDir, "log-dir", "", "also keep the output in `DIR`, in a file per rank and attempt")
	flags.BoolVar(&o.Raw, "raw", false, "pass the output on as it is, with no prefix, as progress bars need")
	flags.IntVar(&o.Nodes, "nodes", 0, "the job has `K` hosts, with a launcher on each")
	flags.IntVar(&o.NodeRank, "node-rank", 0, "this is host `I`, from 0 to K-1")
	flags.StringVar(&o.Addr, "addr", "", "the launchers meet at `HOST:PORT`, on host 0")
	flags.DurationVar(&o.NodeTimeout, "node-timeout", 5*time.Minute, "time to wait for a launcher to arrive or return")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("restart",
		cobra.FixedCompletions([]string{"all", "failed", "never"}, cobra.ShellCompDirectiveNoFileComp)))
	cobra.CheckErr(cmd.MarkFlagDirname("log-dir"))
	return cmd
}

// jobFailed is the exit code of a job whose verdict has been printed.
type jobFailed int

func (code jobFailed) Error() string { return "exit code " + strconv.Itoa(int(code)) }
func (code jobFailed) ExitCode() int { return int(code) }
