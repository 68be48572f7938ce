package launch

import (
	"fmt"
	"net"
	"os"

	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/cmd/muster/internal/monitor"
	"github.com/muster/muster/internal/inspect"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

// Outputs are the flags that muster run and muster root share. Either may be empty.
type Outputs struct {
	LogDir  string
	Metrics string // an address
}

// records is where a process tells of its job, other than on the console.
type records struct {
	*history.Recorder
	file    *history.File // nil without --log-dir
	metrics *monitor.Job  // nil without --metrics
}

// openRecords records the launch of what, which is a program or a root.
func openRecords(to Outputs, what string, out *console) (*records, error) {
	r := &records{}
	var sinks []func(history.Event)
	var scrapedAt net.Addr
	if to.Metrics != "" {
		r.metrics = monitor.NewJob()
		var err error
		if scrapedAt, err = monitor.Serve(to.Metrics, r.metrics); err != nil {
			return nil, fmt.Errorf("--metrics: %w", err)
		}
		sinks = append(sinks, r.metrics.Observe)
	}
	if to.LogDir != "" {
		err := makeLogDir(to.LogDir)
		if err == nil {
			r.file, err = history.Open(to.LogDir, func(err error) { out.say("--log-dir: " + err.Error()) })
		}
		if err != nil {
			return nil, fmt.Errorf("--log-dir: %w", err)
		}
		sinks = append(sinks, r.file.Append)
	}
	if scrapedAt != nil {
		out.say(fmt.Sprintf("serving metrics at http://%s/metrics", scrapedAt))
	}
	r.Recorder = history.NewRecorder(sinks...)
	r.Record(aboutThisProcess(history.Launch, what))
	return r, nil
}

func aboutThisProcess(kind history.Kind, text string) history.Event {
	return history.Event{Kind: kind, Host: hostName(), PID: os.Getpid(), Text: text}
}

// setRoot says how this process reaches the root of the job's ranks.
func (r *records) setRoot(id messages.ID, settings netio.Settings) {
	if r.metrics != nil {
		r.metrics.SetRoot(inspect.Job{ID: id, Net: settings})
	}
}

// seal makes an outcome the one verdict of all launchers that get it.
func (r *records) seal(end outcome) outcome {
	end.Event = r.Stamp(end.Event)
	return end
}

// close records how the process ends.
func (r *records) close(end outcome) {
	e := end.Event
	if e.Kind == "" {
		e.Kind = history.Verdict
	}
	if e.Kind == history.Leave {
		e = aboutThisProcess(history.Leave, "")
	}
	e.Code, e.Lines = &end.Code, end.Lines
	if r.Record(e); r.file != nil {
		r.file.Close()
	}
}

// notify prints a line about this launcher's own view of the job, and records it.
func (l *launcher) notify(line string) {
	l.console.say(line)
	l.records.Record(aboutThisProcess(history.Notice, line))
}
