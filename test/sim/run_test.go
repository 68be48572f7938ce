package sim

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/muster/muster"
)

// underRun calls Run as often as the plan says, as a program with several stages does.
func (l *life) underRun(cfg muster.Config) error {
	for stage := range l.job.stages {
		err := l.runStage(cfg, stage)
		if errors.Is(err, muster.ErrFinished) {
			return nil // nobody is to be started in its place
		}
		if err != nil {
			return err
		}
		l.job.total.count("Runs that returned nil")
	}
	return nil
}

func (l *life) runStage(cfg muster.Config, stage int) error {
	j := l.job
	j.locked(func() { l.stage, l.askedAt = stage, now() })
	var last *session
	var workErr error
	err := j.call(l.name, "run", func() error {
		return muster.Run(l.ctx, cfg, func(ctx context.Context, g *muster.Group) error {
			last = l.enter(g)
			workErr = last.work(ctx)
			return workErr
		})
	})
	switch {
	case err == nil:
		j.locked(func() {
			j.closing = true
			// This holds even for a life that has been interrupted.
			if !l.process.dead() && (last == nil || !j.completedByAll(last.forming)) {
				j.violate("success", "%s: Run returned nil, but its own work or some other rank's has not", l.name)
			}
		})
	case errors.Is(err, muster.ErrFinished):
		j.total.count("latecomers refused")
		j.locked(func() {
			if !slices.ContainsFunc(j.formings, j.completedByAll) {
				l.violate("success", "Run returned %q, but there is no epoch in which every rank's work returned nil", err)
			}
			if stage > 0 && !j.lateCrash {
				l.violate("success", "a rank that took part may not call Run again: %v", err)
			}
		})
	case strings.Contains(err.Error(), "giving up after"):
		j.total.count("Run gave up")
		j.locked(func() { j.gaveUp = true })
	case workErr == nil || !errors.Is(err, workErr):
		l.checkJoinError(err)
	}
	return err
}

// interrupt ends the context of one rank's Run, as SIGTERM does. Its peers must lose
// that rank and no more, whatever it is doing.
func (j *job) interrupt(d dice) {
	var victim *life
	j.locked(func() {
		lives := slices.DeleteFunc(slices.Clone(j.lives), func(l *life) bool { return !l.alive() || l.stopped.Load() })
		if len(lives) > 0 {
			victim = pick(d, lives...)
			victim.stopped.Store(true)
			victim.interruptedAt = now()
		}
	})
	if victim != nil {
		j.total.count("faults: end Run's context")
		j.note("fault", "the context of %s ends", victim.name)
		victim.cancel()
	}
}
