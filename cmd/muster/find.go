package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster"
	"github.com/muster/muster/cmd/muster/internal/jobs"
	"github.com/muster/muster/internal/environ"
)

// maxTokenFile is more than any token, so a wrong file is an error in ParseID.
const maxTokenFile = 8 << 10

// findJobs returns the job that a flag or the environment names, or else the
// user's local ones. Only local jobs have more than an ID.
func findJobs(env environ.Env, tokenFile string, launcher int) ([]jobs.Job, error) {
	found, err := namedOrLocalJobs(env, tokenFile, launcher)
	for i := 0; i < len(found) && err == nil; i++ {
		found[i].ID, err = env.Override(found[i].ID)
	}
	return found, err
}

func namedOrLocalJobs(env environ.Env, tokenFile string, launcher int) ([]jobs.Job, error) {
	if tokenFile != "" {
		id, err := readToken(tokenFile)
		return []jobs.Job{{ID: id}}, err
	}
	if launcher == 0 {
		if id, err := env.ID(); !errors.Is(err, environ.ErrNoJob) {
			return []jobs.Job{{ID: id}}, err
		}
	}
	local, err := jobs.List()
	if err != nil {
		return nil, err
	}
	var found []jobs.Job
	for _, job := range local {
		// Several launchers of one job may be on this machine.
		listed := slices.ContainsFunc(found, func(other jobs.Job) bool { return other.ID == job.ID })
		if !listed && (launcher == 0 || launcher == job.PID) {
			found = append(found, job)
		}
	}
	switch {
	case found != nil:
		return found, nil
	case launcher != 0:
		return nil, fmt.Errorf("process %d is not a `muster run` of yours", launcher)
	}
	return nil, errors.New("no job of yours is running here, and MUSTER_ID is empty; use --token-file, or set MUSTER_ID, or MUSTER_ADDR and MUSTER_SECRET")
}

func readToken(path string) (muster.ID, error) {
	file, err := os.Open(path)
	if err != nil {
		// Without the path, which may be a token given by mistake.
		return muster.ID{}, fmt.Errorf("--token-file: %w", errors.Unwrap(err))
	}
	defer file.Close() //nolint:errcheck // only read
	token, err := io.ReadAll(io.LimitReader(file, maxTokenFile))
	if err != nil {
		return muster.ID{}, fmt.Errorf("--token-file: %w", err)
	}
	id, err := muster.ParseID(string(token))
	if err != nil {
		return muster.ID{}, errors.New("--token-file: " + strings.TrimPrefix(err.Error(), "muster: "))
	}
	return id, nil
}

func completeJobs(*cobra.Command, []string, string) (choices []cobra.Completion, _ cobra.ShellCompDirective) {
	local, _ := jobs.List() // a shell has no place for the error
	for _, job := range local {
		choices = append(choices, cobra.CompletionWithDesc(fmt.Sprint(job.PID), job.Command))
	}
	return choices, cobra.ShellCompDirectiveNoFileComp
}
