package transport

import "time"

const (
	// window bounds the messages that are written and not answered. More would
	// not speed the broker up, and each is a duplicate if the connection breaks.
	window = 2048
	// A batch ends at one of these sizes, so that the broker gets work while we
	// encode more, and buffers stay in the processor's cache.
	batchCount = 128
	batchBytes = 256 << 10
	// While the broker has busyCount messages to answer, which takes it about
	// lingerTime, a new one may wait that long to share a system call.
	busyCount  = 32
	lingerTime = time.Millisecond
)

// nudge wakes the writer if it has work, and starts it the first time.
func (e *Engine) nudge() {
	switch {
	case !e.started:
		if e.wantsSession() {
			e.started = true
			e.workers.Go(e.run)
		}
	case !e.writerIdle:
	case e.session == nil:
		if e.wantsSession() {
			e.wakeWriter()
		}
	case !e.canWrite():
	case e.worthWriting():
		e.wakeWriter()
	case !e.linger.isSet():
		e.linger.setBy(time.Now().Add(lingerTime))
	}
}

func (e *Engine) canWrite() bool {
	return e.queued.count > 0 && e.sent.count < window && e.trouble == nil
}

func (e *Engine) worthWriting() bool {
	return e.sent.count < busyCount || e.queued.count >= min(e.sent.count, batchCount) || e.queued.bytes >= batchBytes
}

func (e *Engine) wakeWriter() {
	e.writerIdle = false
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

func (e *Engine) endLinger() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.linger.stop()
	if e.writerIdle && e.canWrite() {
		e.wakeWriter()
	}
}

// write feeds the session until it ends.
func (e *Engine) write(session Session) {
	batch := make([]*Flight, 0, batchCount)
	done, frameSize := session.Done(), session.FrameSize()
	for woken := true; ; {
		select {
		case <-done:
			return
		default:
		}
		batch = e.nextBatch(batch[:0], woken)
		if woken = len(batch) == 0; woken {
			select {
			case <-e.wake:
			case <-done:
			}
			continue
		}
		session.Send(keepFitting(batch, frameSize))
		clear(batch)
	}
}

// nextBatch moves flights from queued to sent. If it moves none, the writer
// must wait to be woken.
func (e *Engine) nextBatch(batch []*Flight, woken bool) []*Flight {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.canWrite() || !woken && !e.worthWriting() {
		e.writerIdle = true
		e.nudge()
		return batch
	}
	e.writerIdle = false
	e.linger.stop()
	for bytes := 0; e.canWrite() && len(batch) < batchCount && bytes < batchBytes; {
		f := e.queued.first
		e.queued.remove(f)
		e.sent.insert(f, nil)
		batch = append(batch, f)
		bytes += f.size
	}
	return batch
}

// keepFitting hands back to their owners the messages that were fitted to a larger frame.
func keepFitting(batch []*Flight, frameSize int) []*Flight {
	fitting := batch[:0]
	for _, f := range batch {
		if f.frameSize > frameSize {
			f.Fail(&Error{Kind: ErrRefit})
		} else {
			fitting = append(fitting, f)
		}
	}
	return fitting
}

// Stall stops all writing for the given cause, which messages that time out
// meanwhile report. A nil cause resumes it. The end of the session does too.
func (e *Engine) Stall(cause *Error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.trouble = cause
	e.nudge()
}
