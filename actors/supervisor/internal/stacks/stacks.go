// Package stacks finds in a dump of goroutines the place where a rank's own code hangs.
package stacks

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

const (
	library   = "github.com/muster/muster"
	maxFrames = 3
)

// The functions that run a rank's work.
const (
	underRun   = library + ".callWork"
	underFunc  = library + "/actors/supervisor.Func.Start.func1"
	underActor = "github.com/asynkron/protoactor-go/actor.(*actorContext).InvokeUserMessage"
	underMain  = "main.main"
)

// suspect is a kind of goroutine that may be the one that hangs.
type suspect struct {
	caller    string
	inLibrary bool
}

// suspects has the most telling first. Where ranks share a process, those that are in a
// call of the library wait for the one that is not.
var suspects = []suspect{
	{underRun, false}, {underFunc, false}, {underActor, false},
	{underRun, true}, {underFunc, true},
	{underMain, false}, {underMain, true},
}

type frame struct{ function, place string }

// Where returns the innermost frames of the user's code in the goroutine that runs the
// work, such as "main.load (data.go:31), called from main.train (main.go:58)". The dump is
// in the form of runtime.Stack, and may be cut short.
// It returns "" rather than guess between two places.
func Where(dump []byte) string {
	goroutines := parse(string(dump))
	for _, kind := range suspects {
		var places []string
		for _, frames := range goroutines {
			at := slices.IndexFunc(frames, func(f frame) bool { return f.function == kind.caller })
			first := slices.IndexFunc(frames[:at+1], frame.isUsers)
			if first >= 0 && slices.ContainsFunc(frames[:first], frame.isLibrary) == kind.inLibrary {
				places = append(places, describe(frames[first:at+1]))
			}
		}
		if places = slices.Compact(places); len(places) == 1 {
			return places[0]
		} else if len(places) > 1 {
			return ""
		}
	}
	return ""
}

func describe(frames []frame) string {
	var parts []string
	for _, f := range frames {
		if f.isUsers() && len(parts) < maxFrames {
			parts = append(parts, fmt.Sprintf("%s (%s)", path.Base(f.function), path.Base(f.place)))
		}
	}
	return strings.Join(parts, ", called from ")
}

// parse returns the frames of each goroutine, innermost first. A frame is a line with a
// call, and an indented one with its file.
func parse(dump string) (goroutines [][]frame) {
	for block := range strings.SplitSeq(dump, "\n\n") {
		var frames []frame
		call := ""
		for line := range strings.SplitSeq(block, "\n") {
			place, indented := strings.CutPrefix(line, "\t")
			if open := strings.LastIndex(call, "("); indented && open > 0 && !strings.HasPrefix(call, "created by ") {
				place, _, _ = strings.Cut(place, " +0x")
				frames = append(frames, frame{call[:open], place})
			}
			call = line
		}
		goroutines = append(goroutines, frames)
	}
	return goroutines
}

func (f frame) pkg() string {
	name, _, _ := strings.Cut(f.function, "[")
	dir, base := path.Split(name)
	base, _, _ = strings.Cut(base, ".")
	return dir + base
}

func (f frame) isLibrary() bool {
	rest, ours := strings.CutPrefix(f.pkg()+"/", library+"/")
	top, _, _ := strings.Cut(rest, "/")
	return ours && !strings.HasSuffix(rest, "_test/") && !slices.Contains([]string{"bench", "cmd", "examples", "test"}, top) ||
		strings.HasPrefix(f.function, "github.com/asynkron/protoactor-go/")
}

// isStandard goes by a list, since a user's module may have no dot in its path either.
func (f frame) isStandard() bool {
	pkg := f.pkg()
	top, _, _ := strings.Cut(pkg, "/")
	return slices.Contains(standard, top) || pkg == "panic"
}

// standard are the first elements of the paths of those standard packages in which a
// goroutine may wait or spin.
var standard = strings.Fields(`archive bufio bytes cmp compress container context crypto database encoding errors fmt hash
	internal io iter log maps math net os path reflect regexp runtime slices sort strconv strings sync syscall testing text
	time unicode vendor`)

func (f frame) isUsers() bool { return !f.isLibrary() && !f.isStandard() }
