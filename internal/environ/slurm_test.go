package environ

import (
	"fmt"
	"strings"
	"testing"
)

// An empty name marks a malformed list.
var firstNodes = map[string]string{
	"gpu2":                     "gpu2",
	"node[001,007-015],gpu2":   "node001",
	"gpu2,node[001,007-015]":   "gpu2",
	"node[099-101]":            "node099",
	"rack[1-2]n[07,09-12]-ib":  "rack1n07-ib",
	"a.example, b.example":     "a.example",
	"n[0-9999999999999999999]": "n0",
	"":                         "",
	",a":                       "",
	"n[]":                      "",
	"n[1":                      "",
	"n[1-]":                    "",
	"n[[1]]":                   "",
	"n[a-c]":                   "",
	"n1,m]":                    "",
}

func TestFirstNode(t *testing.T) {
	for list, want := range firstNodes {
		if got, ok := firstNode(list); got != want || ok != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", list, got, ok, want)
		}
	}
	if _, ok := firstNode(strings.Repeat("n", maxNodeList+1)); ok {
		t.Error("a list above the limit was read")
	}
}

func FuzzFirstNode(f *testing.F) {
	for list := range firstNodes {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		name, ok := firstNode(list)
		if !ok {
			return
		}
		if name == "" || len(name) > len(list) || strings.ContainsAny(name, "[], ") {
			t.Fatalf("%q begins with %q, which is no single name", list, name)
		}
		if longer, ok := firstNode(list + ",z[1-2]"); ok && longer != name {
			t.Fatalf("%q begins with %q, but with %q after more is added", list, name, longer)
		}
	})
}

func TestNeighbouringStepsGetDifferentPorts(t *testing.T) {
	seen := map[string]bool{}
	for job := 67_000_000; job < 67_000_020; job++ {
		for step := range stepsPerJob {
			addr, err := slurmRoot(env(fmt.Sprintf("SLURM_STEP_NODELIST=a;SLURM_JOB_ID=%d;SLURM_STEP_ID=%d", job, step)))
			if err != nil || seen[addr] {
				t.Fatalf("step %d.%d: got %q, %v; want an address of its own", job, step, addr, err)
			}
			seen[addr] = true
		}
	}
}
