package report

import (
	"io"

	"github.com/sonde-tools/sonde/internal/parallel"
)

// writeInOrder renders n items in parallel and writes them in order, holding
// only a batch for each processor.
func writeInOrder[Scratch any](w io.Writer, n int, render func(dst []byte, scratch *Scratch, i int) ([]byte, error)) error {
	const batch = 64
	type worker struct {
		scratch Scratch
		text    []byte
	}
	written := make([]chan struct{}, (n+batch-1)/batch)
	for i := range written {
		written[i] = make(chan struct{})
	}
	return parallel.ForWith(len(written), func(wk *worker, b int) (err error) {
		turn := func() {
			if b > 0 {
				<-written[b-1]
			}
		}
		defer close(written[b])
		defer turn() // after a failure too, so that no two write at once
		wk.text = wk.text[:0]
		for i := b * batch; i < min(n, (b+1)*batch); i++ {
			if wk.text, err = render(wk.text, &wk.scratch, i); err != nil {
				return err
			}
		}
		turn()
		_, err = w.Write(wk.text)
		return err
	})
}
