package environ

import (
	"errors"
	"strings"
	"testing"
	"unicode"

	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/messages"
)

// FuzzEnvironment takes lines of NAME=value. Whatever they are, the result is in range, or
// is an error that a terminal can show.
func FuzzEnvironment(f *testing.F) {
	f.Add("MUSTER_RANK=any\nMUSTER_SIZE=4\nMUSTER_MIN_SIZE=2\nMUSTER_ADDR=head:1\nMUSTER_VACANCY_TIMEOUT=1s\nMUSTER_STUCK_TIMEOUT=5m")
	f.Add("MUSTER_ENCRYPT=1\nMUSTER_SECRET=s\nMUSTER_ID=musters://s@head:1\nMUSTER_PORTS=10-20\nMUSTER_START_ID=a\nRANK=1\nWORLD_SIZE=2")
	f.Add("SLURM_PROCID=1\nSLURM_STEP_NUM_TASKS=2\nSLURM_STEP_NODELIST=n[1-2]\nSLURM_JOB_ID=7\nSLURM_STEP_ID=0\nMUSTER_ADVERTISE=n1")
	f.Add("JOB_COMPLETION_INDEX=0\nMUSTER_SIZE=2\nMASTER_ADDR=::1\nMASTER_PORT=9\nMUSTER_FAILURE_TIMEOUT=3\nMUSTER_LISTEN=[::]:0")
	f.Fuzz(func(t *testing.T, lines string) {
		values := map[string]string{}
		for line := range strings.SplitSeq(lines, "\n") {
			name, value, _ := strings.Cut(line, "=")
			values[name] = value
		}
		env := Env(func(name string) string { return values[name] })
		s, settingsErr := env.Settings()
		if settingsErr == nil && (s.StuckTimeout < 0 || s.VacancyTimeout < 0 || s.MinSize < 0 || s.MinSize > limits.Size) {
			t.Errorf("the settings are %+v", s)
		}
		job, jobErr := env.Job()
		if jobErr == nil && (job.Size < 1 || job.Size > limits.Size || job.Rank >= job.Size || job.Rank < 0 && job.Rank != messages.AnyRank) {
			t.Errorf("the rank is %d of %d", job.Rank, job.Size)
		}
		_, placeErr := env.Place(Placement{NodeRank: -1})
		if err := errors.Join(settingsErr, jobErr, placeErr); err != nil &&
			strings.ContainsFunc(err.Error(), func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
			t.Errorf("the error is %q", err)
		}
	})
}
