//go:build compat

package compat

import (
	"strings"
	"testing"
)

// The first release alone lets the second program succeed without working. It only
// takes one side of the new release to prevent that.
func TestSecondProgramNeverSucceedsWithoutWorking(t *testing.T) {
	for _, c := range []struct{ launcher, ranks release }{{current, first}, {first, current}} {
		t.Run(string(c.ranks)+" ranks", func(t *testing.T) {
			cmd := newShell(t).command(c.launcher.muster(), "run", "-n", "2", "--restart", "never", "--",
				"sh", "-c", `"$0" && "$0"`, c.ranks.worker())
			cmd.Stderr = nil
			if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "the job is over") {
				t.Errorf("the job ended with error %v:\n%s", err, out)
			}
		})
	}
}
