package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/internal/launch"
	"github.com/muster/muster/internal/environ"
)

func newRootCommand() *cobra.Command {
	var listen string
	var encrypt bool
	var nodes launch.Span
	var outputs launch.Outputs
	cmd := &cobra.Command{
		Use:   "root",
		Short: "Run a root by itself and print its token",
		Long: `Run a root by itself, until it is interrupted, and print its token.

Give the token to each rank as MUSTER_ID. Whoever reads it can join the job.
A root that finds a token in MUSTER_ID takes the place of that job's root.

With --nodes it is the root and supervisor of the muster runs that have the same
--nodes and MUSTER_SECRET. It then prints no token, and exits with the job's verdict.
SIGINT stops the job. After SIGTERM or a crash, start another under the same name.`,
		Example: "  (umask 077; muster root --listen 127.0.0.1:0 > job.token) &\n  muster root --listen 0.0.0.0:29400 --nodes 2:4",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			env := environ.Env(os.Getenv).Encrypting(encrypt)
			if cmd.Flags().Changed("nodes") {
				return exitWith(launch.Lead(listen, nodes, outputs, env, cmd.ErrOrStderr()))
			}
			return launch.ServeRoot(listen, outputs, env, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "listen at `ADDR`, a host or host:port (default: an interface by NCCL's rules, and a free port)")
	cmd.Flags().Var(&nodes, "nodes", "supervise a job of `MIN:MAX` hosts, whose launchers come and go")
	cmd.Flags().BoolVar(&encrypt, "encrypt", false, "admit only TLS; the token then begins musters://")
	cmd.Flags().StringVar(&outputs.LogDir, "log-dir", "", "keep the job's history in `DIR`, as events.jsonl")
	cmd.Flags().StringVar(&outputs.Metrics, "metrics", "", metricsUsage)
	cobra.CheckErr(cmd.MarkFlagDirname("log-dir"))
	return cmd
}
