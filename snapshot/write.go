package snapshot

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/parallel"
)

// A chunk is compressed, and later decompressed, by itself. These sizes keep
// every processor busy, and looking at one function cheap.
const (
	chunkBytes   = 256 << 10
	chunkSymbols = 1024
)

// A Snapshot is a source in its stored form, ready to be written.
type Snapshot struct {
	// Functions counts those of the source and its members, but not data.
	Functions int

	// Partial says that the source, or a member, is [code.Source.Partial]: it
	// came from a process's memory.
	Partial bool

	// Skipped and Warnings gather those of the source and its members.
	Skipped  []code.Skip
	Warnings []string

	pieces [][]byte
	size   uint64
}

var compressor = sync.OnceValue(func() *zstd.Encoder {
	// The options are valid. The file has one checksum, so frames need none. The
	// default level would make a snapshot a little smaller, and be the most of its time.
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true), zstd.WithWindowSize(1<<20), zstd.WithEncoderLevel(zstd.SpeedFastest))
	return e
})

func compress(data []byte) ([]byte, error) {
	if len(data) > maxFrame {
		return nil, errTooLarge
	}
	return compressor().EncodeAll(data, nil), nil
}

// Take loads all of a source, with every facet and every member. What fails to
// load is stored as that failure. The same source always gives the same bytes.
func Take(source *code.Source) (*Snapshot, error) { return take(source, 0) }

func take(source *code.Source, depth int) (*Snapshot, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	s := &Snapshot{Partial: source.Partial}
	s.Skipped, s.Warnings = append(s.Skipped, source.Skipped...), append(s.Warnings, source.Warnings...)
	var index encoder
	index.describe(source)
	image := newImageWriter(source)
	if err := s.addChunks(&index, source, image); err != nil {
		return nil, err
	}
	if err := s.addImage(&index, image); err != nil {
		return nil, err
	}
	if err := s.addMembers(&index, source.Members, depth); err != nil {
		return nil, err
	}
	frame, err := compress(index.Data)
	s.add(binary.LittleEndian.AppendUint32(frame, uint32(len(frame))))
	return s, err
}

func (s *Snapshot) add(pieces ...[]byte) {
	for _, piece := range pieces {
		s.pieces, s.size = append(s.pieces, piece), s.size+uint64(len(piece))
	}
}

func (e *encoder) describe(source *code.Source) {
	e.Text(indexArch, source.Arch)
	e.Flag(indexPartial, source.Partial)
	e.Number(indexVersion, uint64(cmp.Or(source.Version, code.Latest)))
	e.Flag(indexStripped, source.Stripped)
	e.Flag(indexOnceOtherwise, source.Reread != nil || source.Unpacked != nil)
	if source.Unread != nil {
		start := e.Begin(indexUnread)
		e.Text(unreadReason, source.Unread.Reason)
		e.Flag(unreadContainer, source.Unread.Container)
		e.End(start)
	}
	for i := range source.Symbols {
		s, start := &source.Symbols[i], e.Begin(indexSymbol)
		e.Text(symbolName, s.Name)
		e.Text(symbolKey, s.Key)
		e.Text(symbolScope, s.Scope)
		e.Number(symbolAddress, s.Address)
		e.Number(symbolSize, s.Size)
		e.Flag(symbolDatum, s.Datum)
		e.Flag(symbolAnonymous, s.Anonymous)
		e.Flag(symbolAlias, s.Alias)
		e.Number(symbolSince, uint64(s.Since))
		e.Flag(symbolPrivate, s.Private)
		e.End(start)
	}
	for _, s := range source.Skipped {
		start := e.Begin(indexSkip)
		e.Text(skipFile, s.File)
		e.Text(skipName, s.Name)
		e.Text(skipReason, s.Reason)
		e.Flag(skipHarmless, s.Harmless)
		e.End(start)
	}
	for _, warning := range source.Warnings {
		e.Text(indexWarning, warning)
	}
}

// chunkRecord is the only field of a chunk, repeated.
const chunkRecord = 1

func (s *Snapshot) addChunks(index *encoder, source *code.Source, image *imageWriter) error {
	starts := []int{0}
	var size uint64
	for i, symbol := range source.Symbols {
		if !symbol.Datum {
			s.Functions++
		}
		size += min(symbol.Size, chunkBytes)
		if size >= chunkBytes || i+1-starts[len(starts)-1] == chunkSymbols || i+1 == len(source.Symbols) {
			starts, size = append(starts, i+1), 0
		}
	}
	type scratch struct {
		encoder
		loaded code.Function
		code   []extent
	}
	frames := make([][]byte, len(starts)-1)
	err := parallel.ForWith(len(frames), func(e *scratch, chunk int) (err error) {
		e.Data, e.code = e.Data[:0], e.code[:0]
		for i := starts[chunk]; i < starts[chunk+1]; i++ {
			// A variable that is all zeros has a size and no bytes.
			if source.Symbols[i].Size > maxFrame && source.Load(i, 0, &e.loaded) == nil && e.loaded.Size() > maxFrame {
				return errTooLarge
			}
			start := e.Begin(chunkRecord)
			if e.record(source, i, &e.loaded) && image != nil && hasOwnCode(&source.Symbols[i]) {
				e.code = image.appendCode(e.code, &e.loaded)
			}
			e.End(start)
		}
		image.leaveOut(e.code)
		frames[chunk], err = compress(e.Data)
		return err
	})
	for chunk, frame := range frames {
		start := index.Begin(indexChunk)
		index.Number(chunkSize, uint64(len(frame)))
		index.Number(chunkRecords, uint64(starts[chunk+1]-starts[chunk]))
		index.End(start)
	}
	s.add(frames...)
	return err
}

func (s *Snapshot) addMembers(index *encoder, members []code.Member, depth int) error {
	taken, failures := make([]*Snapshot, len(members)), make([]string, len(members))
	err := parallel.For(len(members), func(i int) error {
		source, err := members[i].Open()
		if err != nil {
			failures[i] = cmp.Or(err.Error(), "cannot open it")
			taken[i] = &Snapshot{Skipped: []code.Skip{{Reason: failures[i]}}}
			return nil
		}
		taken[i], err = take(source, depth+1)
		if err = errors.Join(err, source.Close()); err != nil {
			return fmt.Errorf("%s: %w", members[i].Path, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, member := range taken {
		start := index.Begin(indexMember)
		index.Text(memberPath, members[i].Path)
		index.Number(memberSize, member.size)
		index.Text(memberError, failures[i])
		index.Text(memberMode, members[i].Mode)
		index.Text(memberOwner, members[i].Owner)
		index.Text(memberLink, members[i].Link)
		index.End(start)

		s.add(member.pieces...)
		s.Functions, s.Partial, s.Warnings = s.Functions+member.Functions, s.Partial || member.Partial, append(s.Warnings, member.Warnings...)
		for _, skip := range member.Skipped {
			skip.File = path.Join(members[i].Path, skip.File)
			s.Skipped = append(s.Skipped, skip)
		}
	}
	return nil
}

// WriteTo writes the snapshot's file.
func (s *Snapshot) WriteTo(w io.Writer) (written int64, err error) {
	var sum uint32
	write := func(piece []byte) {
		if err == nil {
			var n int
			n, err = w.Write(piece)
			written, sum = written+int64(n), checksum(sum, piece)
		}
	}
	write(binary.LittleEndian.AppendUint32([]byte(magic), version))
	for _, piece := range s.pieces {
		write(piece)
	}
	write(binary.LittleEndian.AppendUint32(nil, sum))
	return written, err
}
