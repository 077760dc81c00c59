package snapshot

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/parallel"
)

// A file's names decide how its data is cut, so its description cannot be
// compared with a stripped file's. A second description would double the work.
// So a snapshot keeps the source's [code.Image], to be read if the need comes,
// with zeros in place of the code that its functions hold already.

// imageFrame is how much of an image one frame holds.
const imageFrame = 1 << 20

// An extent is a range of offsets in an image.
type extent struct{ start, end uint64 }

// hasOwnCode reports whether a symbol's blocks are left out of the image.
func hasOwnCode(s *code.Symbol) bool { return !s.Datum && !s.Alias }

type imageWriter struct {
	base  uint64
	parts []imagePart // in order
	err   error

	mutex sync.Mutex
	code  []extent
	stray atomic.Bool // some code is not where its address says, so all stays in
}

type imagePart struct {
	extent
	bytes []byte
}

// newImageWriter returns nil if there is no image, or one too large to keep.
func newImageWriter(source *code.Source) *imageWriter {
	if source.Image == nil {
		return nil
	}
	image, err := source.Image()
	w := &imageWriter{base: image.Base, err: err}
	var size uint64
	for _, part := range image.Parts {
		w.parts = append(w.parts, imagePart{extent{size, size + uint64(len(part))}, part})
		size += uint64(len(part))
	}
	if size > maxFrame {
		return nil
	}
	return w
}

// appendCode appends the extents of a function's blocks.
func (w *imageWriter) appendCode(extents []extent, f *code.Function) []extent {
	for i := range f.Blocks {
		b := &f.Blocks[i]
		start, size := b.Address-w.base, uint64(len(b.Bytes))
		holds := func(s imagePart) bool {
			there, ok := binread.Slice(s.bytes, start-s.start, size)
			return ok && bytes.Equal(there, b.Bytes)
		}
		if !slices.ContainsFunc(w.parts, holds) {
			w.stray.Store(true)
		}
		extents = append(extents, extent{start, start + size})
	}
	return extents
}

func (w *imageWriter) leaveOut(extents []extent) {
	if len(extents) > 0 {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.code = append(w.code, extents...)
	}
}

// fill copies into dst the image from an offset on, with zeros for its code.
func (w *imageWriter) fill(dst []byte, start uint64) {
	end := start + uint64(len(dst))
	for _, s := range w.parts {
		if s.start < end && s.end > start {
			from := max(s.start, start)
			copy(dst[from-start:], s.bytes[from-s.start:])
		}
	}
	first := sort.Search(len(w.code), func(i int) bool { return w.code[i].end > start })
	for _, e := range w.code[first:] {
		if e.start >= end {
			break
		}
		clear(dst[max(e.start, start)-start : min(e.end, end)-start])
	}
}

// merged sorts extents, and joins those that touch.
func merged(extents []extent) []extent {
	slices.SortFunc(extents, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	joined := extents[:0]
	for _, e := range extents {
		if last := len(joined) - 1; last >= 0 && e.start <= joined[last].end {
			joined[last].end = max(joined[last].end, e.end)
		} else {
			joined = append(joined, e)
		}
	}
	return joined
}

func (s *Snapshot) addImage(index *encoder, w *imageWriter) error {
	if w == nil {
		return nil
	}
	if w.err != nil || len(w.parts) == 0 {
		return w.err
	}
	lacksCode := !w.stray.Load()
	if !lacksCode {
		w.code = nil
	}
	w.code = merged(w.code)
	size := w.parts[len(w.parts)-1].end
	frames := make([][]byte, (size+imageFrame-1)/imageFrame)
	err := parallel.ForWith(len(frames), func(buffer *[]byte, i int) (err error) {
		start := uint64(i) * imageFrame
		n := int(min(imageFrame, size-start))
		*buffer = slices.Grow((*buffer)[:0], n)[:n]
		w.fill(*buffer, start)
		frames[i], err = compress(*buffer)
		return err
	})
	start := index.Begin(indexImage)
	for _, frame := range frames {
		index.Number(imageFrameSize, uint64(len(frame)))
	}
	index.Number(imageBase, w.base)
	index.Flag(imageLacksCode, lacksCode)
	index.End(start)
	s.add(frames...)
	return err
}

// A storedImage is an image as a snapshot has it.
type storedImage struct {
	frames    [][]byte
	base      uint64
	lacksCode bool
}

func (r *reader) readImage(d decoder) {
	var stored storedImage
	for d.Next() {
		switch d.Field {
		case imageFrameSize:
			stored.frames = append(stored.frames, r.body.Bytes(d.Number))
		case imageBase:
			stored.base = d.Number
		case imageLacksCode:
			stored.lacksCode = d.Number != 0
		default:
			d.unknown("stripped file")
		}
	}
	s := r.source
	s.Image = func() (code.Image, error) {
		data, err := stored.restore(s)
		if err != nil {
			return code.Image{}, damaged(s.Name, err)
		}
		return code.Image{Parts: [][]byte{data}, Base: stored.base}, nil
	}
	s.Reread = func(view code.View) (*code.Source, error) {
		if !view.Stripped || r.openImage == nil {
			return nil, errors.ErrUnsupported
		}
		image, err := s.Image()
		if err != nil {
			return nil, err
		}
		return r.openImage(s.Name, image.Parts[0], view)
	}
}

func (stored *storedImage) restore(s *code.Source) ([]byte, error) {
	if len(stored.frames) > maxFrame/imageFrame+1 {
		return nil, errTooLarge
	}
	var data []byte
	for _, frame := range stored.frames {
		var header zstd.Header
		if header.Decode(frame) != nil || header.FrameContentSize > imageFrame {
			return nil, errors.New("its stripped file has a bad frame")
		}
		part, err := decompress(frame)
		if err != nil {
			return nil, err
		}
		data = append(data, part...)
	}
	var f code.Function
	for i := range s.Symbols {
		if !stored.lacksCode || !hasOwnCode(&s.Symbols[i]) || s.Load(i, code.Behaviour, &f) != nil {
			continue
		}
		for _, b := range f.Blocks {
			place, ok := binread.Slice(data, b.Address-stored.base, uint64(len(b.Bytes)))
			if !ok {
				return nil, errors.New("a function lies outside its stripped file")
			}
			copy(place, b.Bytes)
		}
	}
	return data, nil
}
