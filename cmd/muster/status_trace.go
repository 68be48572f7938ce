package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/internal/jobs"
	"github.com/muster/muster/cmd/muster/internal/trace"
	"github.com/muster/muster/internal/inspect"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
)

func (o statusOptions) writeTrace(cmd *cobra.Command, job jobs.Job) error {
	ctx, cancel := context.WithTimeout(cmd.Context(), o.timeout)
	defer cancel()
	snapshot, err := inspect.Job{ID: job.ID, Net: o.net}.Status(ctx, inspect.Details{Calls: true})
	if err != nil {
		return err
	}
	report := snapshot.Report
	var ranks []trace.Rank
	var absent []int
	var calls int
	var tooOld bool
	for seat := range report.Ranks {
		rank := trace.Rank{Status: &report.Ranks[seat], Trace: snapshot.Trace(seat)}
		switch state := rank.Status.State; {
		case rank.Trace != nil:
			ranks, calls = append(ranks, rank), calls+len(rank.Trace.GetCalls())
		case state != messages.RankVacant:
			absent = append(absent, seat)
			tooOld = tooOld || state == messages.RankRunning || state == messages.RankWaiting || state == messages.RankPoisoned
		}
	}
	switch {
	case ranks == nil && tooOld:
		return errors.New("no rank has sent its calls: the ranks or their root are of the first release, which keeps none")
	case ranks == nil:
		return fmt.Errorf("no rank has sent its calls: %s", report.Verdict)
	}
	data, err := trace.Encode(heading(job), ranks)
	if err != nil {
		return err
	}
	if o.trace == "-" {
		_, err = cmd.OutOrStdout().Write(data)
	} else {
		err = replaceFile(o.trace, data)
	}
	if err != nil {
		return fmt.Errorf("cannot write the trace: %w", err)
	}
	note := fmt.Sprintf("calls traced: %d, of %s", calls, tracedRanks(ranks).Named())
	if absent != nil {
		note += fmt.Sprintf("; nothing came from %s", ranges.Of(absent...).Named())
	}
	_, err = fmt.Fprintln(cmd.ErrOrStderr(), note)
	return err
}

func tracedRanks(ranks []trace.Rank) ranges.Set {
	seats := make([]int, len(ranks))
	for i, rank := range ranks {
		seats[i] = rank.Status.Rank
	}
	return ranges.Of(seats...)
}

// replaceFile is os.WriteFile, except that a failure leaves an existing file as it was.
func replaceFile(path string, data []byte) error {
	old, err := os.Stat(path)
	if err != nil || !old.Mode().IsRegular() { // a pipe or a device has nothing to lose, and must stay
		return os.WriteFile(path, data, 0o666)
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return err
	}
	writable, err := os.OpenFile(path, os.O_WRONLY, 0) // a rename would not ask
	if err != nil {
		return err
	}
	_ = writable.Close()
	draft, err := os.CreateTemp(filepath.Dir(path), ".muster-trace")
	if err != nil {
		return err
	}
	_, err = draft.Write(data)
	if err = errors.Join(err, draft.Chmod(old.Mode().Perm()), draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
	}
	return err
}
