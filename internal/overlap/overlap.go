// Package overlap lets requests make progress while their caller computes, in a
// process that was started with one thread for Go code (GOMAXPROCS=1).
//
// There, Go looks at the sockets only every 10 ms while a goroutine computes. A
// second thread cures that, but it is woken for every message, which slows small
// ones. So the process has one only while it leaves requests to run by themselves.
package overlap

import (
	"runtime"
	"sync"
	"time"
)

// checkEvery bounds how often the world is stopped to change the number of threads.
const checkEvery = 20 * time.Millisecond

var oneThread = runtime.GOMAXPROCS(0) == 1

var process struct {
	sync.Mutex
	policy
	extra    bool // this package has raised GOMAXPROCS
	checking bool // a timer is set
}

// Threads returns GOMAXPROCS, apart from any thread that this package has added.
func Threads() int {
	process.Lock()
	defer process.Unlock()
	if process.extra {
		return 1
	}
	return runtime.GOMAXPROCS(0)
}

// Started notes that a caller has started a request, and goes on.
func Started() { note(func(p *policy) { p.started(time.Now()) }) }

// Finished notes the end of a request, and may come before its Started.
func Finished() { note((*policy).finished) }

// Wait is how a caller waits for a request.
func Wait(done <-chan struct{}) {
	note(func(p *policy) { p.beginWait(time.Now()) })
	<-done
	note((*policy).endWait)
}

func note(event func(*policy)) {
	if !oneThread {
		return
	}
	process.Lock()
	defer process.Unlock()
	event(&process.policy)
	apply()
	if !process.checking {
		process.checking = true
		time.AfterFunc(checkEvery, check)
	}
}

func check() {
	process.Lock()
	defer process.Unlock()
	if process.checking = process.check(); process.checking {
		time.AfterFunc(checkEvery, check)
	}
	apply()
}

// apply leaves GOMAXPROCS alone once the program has set it to something else.
func apply() {
	switch {
	case process.wanted && !process.extra && runtime.GOMAXPROCS(0) == 1:
		runtime.GOMAXPROCS(2)
		process.extra = true
	case !process.wanted && process.extra:
		if runtime.GOMAXPROCS(0) == 2 {
			runtime.GOMAXPROCS(1)
		}
		process.extra = false
	}
}
