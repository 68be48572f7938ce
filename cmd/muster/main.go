// Muster runs, inspects and measures process groups. See docs/command.md.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/fault"
)

// An exitCoder has already said all that there is to say.
type exitCoder interface {
	error
	ExitCode() int
}

func main() {
	err := newCommand().Execute()
	if err == nil {
		return
	}
	if exit, ok := errors.AsType[exitCoder](err); ok {
		os.Exit(exit.ExitCode())
	}
	for line := range strings.Lines("muster: " + strings.TrimPrefix(err.Error(), "muster: ")) {
		fmt.Fprintln(os.Stderr, fault.Text(strings.TrimSpace(line)))
	}
	os.Exit(1)
}

func newCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:           "muster",
		Short:         "Run, inspect and measure process groups",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		cmd.Version = build.Main.Version + ", " + build.GoVersion
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	cmd.AddCommand(newRunCommand(), newRootCommand(), newStatusCommand(), newBenchCommand())
	for _, sub := range cmd.Commands() {
		sub.Flags().VisitAll(readDecimal)
	}
	return cmd
}
