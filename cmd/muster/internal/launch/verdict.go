package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"slices"
	"syscall"

	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
)

// Exit codes that are not a rank's own. The last three are a shell's.
const (
	codeFailed        = 1
	codeNotExecutable = 126
	codeNotFound      = 127
	codeTerminated    = 128 + int(syscall.SIGTERM)
)

// outcome is how a job ended, as every launcher prints it and exits.
type outcome struct {
	Code  int
	Lines []string
	// Event has what the history says beyond those two.
	Event history.Event `json:",omitzero"`
}

// leaving marks an outcome as that of one launcher or root, and not of the job.
func (o outcome) leaving() outcome {
	o.Event.Kind = history.Leave
	return o
}

func failure(format string, args ...any) outcome {
	return outcome{Code: codeFailed, Lines: []string{fmt.Sprintf(format, args...)}}
}

func cancelled(cause error) outcome {
	if i, ok := errors.AsType[interrupt](cause); ok {
		return outcome{Code: 128 + int(i.Signal), Lines: []string{"the job was " + i.Error()}}
	}
	return failure("%s", plain(cause))
}

func judge(v messages.Verdict) outcome { return judgeWith(v, nil) }

// judgeWith adds to the verdict who was lost, after those that an earlier root knew of.
func judgeWith(v messages.Verdict, lost []string) outcome {
	lost = slices.Clip(lost)
	for _, exit := range v.Lost {
		same := func(other messages.MemberExited) bool { return other.StartID == exit.StartID }
		if (v.Culprit == nil || !same(*v.Culprit)) && !slices.ContainsFunc(v.Consequences, same) {
			lost = append(lost, lostLine(exit))
		}
	}
	end := judgeEnd(v)
	if v.Culprit != nil {
		end.Event = aboutExit(history.Verdict, *v.Culprit)
	}
	end.Event.Restarts = new(v.Restarts)
	if len(end.Lines) == 0 && len(lost) > 0 {
		end.Lines = []string{"the job finished"}
	}
	end.Lines = append(end.Lines, lastLost(lost)...)
	return end
}

func lostLine(exit messages.MemberExited) string { return "lost: " + describe(exit) }

// maxLost bounds the lines of a verdict that say who was lost.
const maxLost = 64

func lastLost(lines []string) []string {
	if len(lines) <= maxLost {
		return lines
	}
	return append([]string{"lost: others, before these"}, lines[len(lines)-maxLost+1:]...)
}

func judgeEnd(v messages.Verdict) outcome {
	switch {
	case v.Err == nil && v.Restarts == 0:
		return outcome{}
	case v.Err == nil:
		return outcome{Lines: []string{"the job finished" + afterRestarts(v.Restarts)}}
	case v.Culprit == nil:
		return cancelled(v.Err)
	}
	lines := []string{
		"the job failed" + afterRestarts(v.Restarts) + "; " + v.Reason,
		"first failure: " + describe(*v.Culprit),
	}
	if exit, ok := errors.AsType[*messages.ExitError](v.Culprit.Err); ok {
		for _, line := range exit.Stderr {
			lines = append(lines, "  | "+line)
		}
	}
	code := exitCode(v.Culprit.Err)
	if errors.Is(v.Culprit.Err, fault.ErrUnfinished) && len(v.Consequences) > 0 {
		code = exitCode(v.Consequences[0].Err) // the culprit's own was 0
	}
	return outcome{Code: code, Lines: append(lines, consequences(v.Consequences)...)}
}

func afterRestarts(n int) string {
	switch n {
	case 0:
		return ""
	case 1:
		return " after 1 restart"
	}
	return fmt.Sprintf(" after %d restarts", n)
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*messages.ExitError](err); ok {
		return exit.Code
	}
	if remote, ok := errors.AsType[*remoteError](err); ok {
		return remote.Code
	}
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return codeNotFound
	case errors.Is(err, messages.ErrCannotStart):
		return codeNotExecutable
	}
	return codeFailed
}

// describe returns text such as "rank 5 (node-b pid 4121) exited with code 3".
func describe(m messages.MemberExited) string {
	text := rankName(m.Rank)
	if exit, ok := errors.AsType[*messages.ExitError](m.Err); ok {
		text += fmt.Sprintf(" (%s pid %d)", exit.Host, exit.PID)
	}
	text += " " + fate(m)
	if m.Note != "" {
		text += " (" + m.Note + ")"
	}
	return text
}

func fate(m messages.MemberExited) string {
	text := m.Err.Error()
	if exit, ok := errors.AsType[*messages.ExitError](m.Err); ok && exit.Signal != 0 {
		text = fmt.Sprintf("died of signal %d (%v)", exit.Signal, exit.Signal)
	} else if ok {
		text = fmt.Sprintf("exited with code %d", exit.Code)
	}
	if m.Stopped && !errors.Is(m.Err, messages.ErrCannotStart) {
		text += " when told to stop"
	}
	return text
}

// consequences folds ranks that ended alike into one line.
func consequences(exits []messages.MemberExited) []string {
	var fates []string
	ranks := map[string][]int{}
	for _, exit := range exits {
		if errors.Is(exit.Err, messages.ErrCannotStart) || exit.Rank == messages.AnyRank {
			continue // the culprit has said it, or it had no part in the work
		}
		f := fate(exit)
		if ranks[f] == nil {
			fates = append(fates, f)
		}
		ranks[f] = append(ranks[f], exit.Rank)
	}
	var lines []string
	for _, f := range fates {
		lines = append(lines, "consequence: "+ranges.Of(ranks[f]...).Named()+" "+f)
	}
	return lines
}
