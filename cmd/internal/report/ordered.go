package report

import (
	"cmp"
	"io"
	"runtime"
	"sync"

	"github.com/sonde-tools/sonde/internal/parallel"
)

// writeInOrder renders n items in parallel and writes them in order, holding
// only a few batches for each processor.
func writeInOrder[Scratch any](w io.Writer, n int, render func(dst []byte, scratch *Scratch, i int) ([]byte, error)) error {
	const batch = 64
	q := queue{out: w, slots: make([]slot, 4*runtime.GOMAXPROCS(0))}
	q.moved.L = &q.mutex
	return parallel.ForWith((n+batch-1)/batch, func(scratch *Scratch, b int) (err error) {
		s := q.reserve(b)
		text, failed := s.text, true                              // the slots share cache lines
		defer func() { err = cmp.Or(err, q.finish(s, failed)) }() // after a fault too, since others may wait for this batch
		for i := b * batch; i < min(n, (b+1)*batch); i++ {
			if text, err = render(text, scratch, i); err != nil {
				return err
			}
		}
		s.text, failed = text, false
		return nil
	})
}

// A queue holds the batches that are ready before their turn. To wait for that
// turn would cost a worker more than a batch of short lines does.
type queue struct {
	out     io.Writer
	mutex   sync.Mutex
	moved   sync.Cond // when next has
	next    int       // the first batch that is not written
	slots   []slot    // for that one and those after it, in a ring
	stopped bool      // nothing more is written
}

type slot struct {
	text          []byte
	ready, failed bool
}

func (q *queue) reserve(batch int) *slot {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for batch >= q.next+len(q.slots) {
		q.moved.Wait()
	}
	return &q.slots[batch%len(q.slots)]
}

// finish writes each batch whose turn has come.
func (q *queue) finish(done *slot, failed bool) (err error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	defer q.moved.Broadcast()
	done.ready, done.failed = true, failed
	for s := &q.slots[q.next%len(q.slots)]; s.ready; s = &q.slots[q.next%len(q.slots)] {
		if !q.stopped && !s.failed {
			_, err = q.out.Write(s.text)
		}
		q.stopped = q.stopped || s.failed || err != nil
		*s = slot{text: s.text[:0]}
		q.next++
	}
	return err
}
