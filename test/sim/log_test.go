package sim

import (
	"bytes"
	"encoding/json"

	"github.com/rs/zerolog"
)

// formedMessage is how a root, hosted or not, tells that it has formed an epoch.
const formedMessage = "all ranks have checked in"

// logger returns a logger that writes to the trace.
func (j *job) logger(who string) zerolog.Logger { return zerolog.New(logWriter{j, who}) }

type logWriter struct {
	job *job
	who string
}

func (w logWriter) Write(event []byte) (int, error) {
	w.job.add(line{at: now(), who: w.who, text: string(event), json: true})
	if !bytes.Contains(event, []byte(formedMessage)) {
		return len(event), nil
	}
	var formed struct{ Epoch uint64 }
	err := json.Unmarshal(event, &formed)
	w.job.locked(func() { w.job.formings = append(w.job.formings, &forming{len(w.job.formings), formed.Epoch, now()}) })
	return len(event), err
}
