package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// A record is a file to which the ranks of one job append lines of a word and a number.
// A pipe would not do, since a launcher may drop the last words of a rank that is killed.
type record string

func (r record) note(what string, value int64) error {
	file, err := os.OpenFile(string(r), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, what, value)
	return errors.Join(err, file.Close())
}

func (r record) read() (map[string][]int64, error) {
	text, err := os.ReadFile(string(r))
	values := map[string][]int64{}
	for line := range strings.Lines(string(text)) {
		var what string
		var value int64
		if _, err := fmt.Sscan(line, &what, &value); err == nil { // the last may be half written
			values[what] = append(values[what], value)
		}
	}
	return values, err
}

// recovery returns the time from the kill until the last of so many ranks had reduced again.
func (r record) recovery(ranks int) (time.Duration, error) {
	values, err := r.read()
	if killed, reduced := values["killed"], values["reduced"]; err == nil && (len(killed) != 1 || len(reduced) != ranks) {
		err = fmt.Errorf("%d ranks were killed and %d reduced again, want 1 and %d", len(killed), len(reduced), ranks)
	}
	if err != nil {
		return 0, err
	}
	return time.Duration(slices.Max(values["reduced"]) - values["killed"][0]), nil
}

// step returns the time of a step in a job that has lost nobody.
func (r record) step() (time.Duration, error) {
	values, err := r.read()
	if len(values["step"]) != 1 {
		return 0, errors.Join(err, errors.New("the job has reported no step"))
	}
	return time.Duration(values["step"][0]), nil
}
