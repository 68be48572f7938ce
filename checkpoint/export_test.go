package checkpoint

// StallDisk begins the last write again, and holds it up until resume is called.
func (s *Store) StallDisk() (resume func()) {
	d := &s.disk
	if d.running != nil {
		d.ended(<-d.running.done)
	}
	w := d.queued
	d.running = w
	return func() { w.done <- w.to(d.dir) }
}
