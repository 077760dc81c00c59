package heap

import (
	"cmp"
	"sync"

	"github.com/sonde-tools/sonde/heap"
)

// pieceSize is about how much of a dump is written at a time.
const pieceSize = 1 << 20

// A spool writes in the background, so that a live process does not wait for a slow disk until memory is short.
type spool struct {
	request *heap.Request
	// order is held while pieces are sent that must follow each other.
	order       sync.Mutex
	queue, free chan []byte
	closing     sync.Once
	// stopped is closed when nothing more will be written. err then says why, if it is too early.
	stopped chan struct{}
	err     error
}

// newSpool leaves so many bytes of the spare memory to others.
func newSpool(request *heap.Request, others uint64) *spool {
	const least, most = 4, 1 << 16
	pieces := uint64(least)
	if spare := request.Spare(); request.Live != nil {
		pieces = min(max((spare-min(others, spare))/2/pieceSize, least), most)
	}
	s := &spool{request: request, queue: make(chan []byte, pieces), free: make(chan []byte, 2*least), stopped: make(chan struct{})}
	go s.write()
	return s
}

func (s *spool) write() {
	defer close(s.stopped)
	const checkEvery = 16
	written := 0
	for piece := range s.queue {
		if written++; written%checkEvery == 0 { // the file may itself be in memory
			s.err = s.request.Afford(checkEvery * pieceSize)
		}
		if s.err == nil {
			_, s.err = s.request.HPROF.Write(piece)
		}
		if s.err != nil {
			return
		}
		select {
		case s.free <- piece[:0]:
		default:
		}
	}
}

// piece returns an empty buffer, with room to spare.
func (s *spool) piece() []byte {
	select {
	case piece := <-s.free:
		return piece
	default:
		return make([]byte, 0, pieceSize)
	}
}

// send takes a piece over. It must be called with order held, while there are workers.
func (s *spool) send(piece []byte) error {
	select {
	case s.queue <- piece:
		return nil
	case <-s.stopped:
		return s.err
	case <-s.request.Context.Done():
		return s.request.Context.Err()
	}
}

// finish waits until all is written.
func (s *spool) finish() error {
	s.closing.Do(func() { close(s.queue) })
	select {
	case <-s.stopped:
		return cmp.Or(s.err, s.request.Context.Err())
	case <-s.request.Context.Done():
		return s.request.Context.Err()
	}
}

// abandon drops what is not yet written.
func (s *spool) abandon() {
	s.closing.Do(func() { close(s.queue) })
	for range s.queue {
	}
	_ = s.finish()
}
