package main

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster/muster"
	"github.com/muster/muster/cmd/muster/internal/launch"
	"github.com/muster/muster/internal/environ"
)

func newRootCommand() *cobra.Command {
	var listen string
	var encrypt bool
	var nodes launch.Span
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
				return exitWith(launch.Lead(listen, nodes, env, cmd.ErrOrStderr()))
			}
			return serveRoot(cmd, listen, env)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "listen at `ADDR`, a host or host:port (default: an interface by NCCL's rules, and a free port)")
	cmd.Flags().Var(&nodes, "nodes", "supervise a job of `MIN:MAX` hosts, whose launchers come and go")
	cmd.Flags().BoolVar(&encrypt, "encrypt", false, "admit only TLS; the token then begins musters://")
	return cmd
}

func serveRoot(cmd *cobra.Command, listen string, env environ.Env) error {
	s, err := env.Settings()
	if err != nil {
		return err
	}
	cfg := muster.RootConfig{
		Listen:  listen,
		Logger:  s.Logger(cmd.ErrOrStderr()),
		Net:     s.Net,
		Encrypt: s.Encrypt,
	}
	cfg.Net.Listen = "" // MUSTER_LISTEN is for ranks
	if os.Getenv("MUSTER_ID") != "" {
		if cfg.ID, err = env.ID(); err != nil {
			return err
		}
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), launch.Heeded(os.Interrupt, syscall.SIGTERM)...)
	defer stop()
	root, err := muster.NewRoot(cfg)
	if err != nil {
		return err
	}
	if _, err = fmt.Fprintln(cmd.OutOrStdout(), root.ID().Token()); err == nil {
		<-ctx.Done()
	}
	return cmp.Or(err, root.Close())
}
