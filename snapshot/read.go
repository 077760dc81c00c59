package snapshot

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"sort"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

var decompressor = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true)) // the options are valid
	return d
})

// decompress holds a frame to the size that it states, so that one past the limit is refused unread.
func decompress(frame []byte) ([]byte, error) {
	const mostUnstated = 256 // zstd has no field for a size below this
	var header zstd.Header
	if err := header.Decode(frame); err != nil {
		return nil, err
	} else if header.FrameContentSize > maxFrame {
		return nil, errTooLarge
	}
	return decompressor().DecodeAll(frame, make([]byte, 0, max(header.FrameContentSize, mostUnstated)))
}

// Open returns the source that the snapshot in data holds, under the given name.
// data must not change while the source is in use. Functions are decompressed as
// they are loaded.
func Open(name string, data []byte) (*code.Source, error) { return OpenWith(name, data, nil) }

// An ImageOpener reads the bytes of a [code.Image] as code, in a stripped view. In the
// zero view it is given any file of a directory, which need not be code.
type ImageOpener func(name string, image []byte, view code.View) (*code.Source, error)

// OpenWith is [Open] for a caller that can read files. With that, a snapshot of
// a file that had its names can be compared with a stripped file.
func OpenWith(name string, data []byte, openImage ImageOpener) (*code.Source, error) {
	const headerSize, trailerSize = len(magic) + 4, 4
	if !Is(data) {
		return nil, fmt.Errorf("%s is not a snapshot", name)
	}
	if len(data) < headerSize+trailerSize {
		return nil, damaged(name, advice.Damagedf("it is truncated"))
	}
	// The version comes first, as a later one may be checked in another way.
	v := binary.LittleEndian.Uint32(data[len(magic):])
	if v > version {
		return nil, advice.Errorf("%s is a version %d snapshot, from a newer sonde; this one reads up to version %d, so upgrade it", name, v, version)
	}
	end := len(data) - trailerSize
	if v == 0 || checksum(0, data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return nil, damaged(name, advice.Damagedf("it is truncated, or its checksum is wrong"))
	}
	return openSource(name, data[headerSize:end], 0, openImage)
}

func damaged(name string, cause error) error {
	return advice.Damagedf("%s is a damaged snapshot: %w", name, cause)
}

// A reader holds one source of a snapshot.
type reader struct {
	source *code.Source
	depth  int
	body   binread.Reader // the chunks, the image, then the members
	chunks []*chunk
	count  int // of records in the chunks

	openImage ImageOpener
}

type chunk struct {
	first, count int
	frame        []byte

	once    mapfile.Once
	records [][]byte
	err     error
}

func openSource(name string, data []byte, depth int, openImage ImageOpener) (*code.Source, error) {
	end := len(data) - 4
	if end < 0 || uint64(binary.LittleEndian.Uint32(data[end:])) > uint64(end) {
		return nil, damaged(name, errors.New("its index is out of bounds"))
	} else if depth > maxDepth {
		return nil, errTooDeep
	}
	start := end - int(binary.LittleEndian.Uint32(data[end:]))
	r := &reader{source: &code.Source{Name: name, Version: code.Version1}, depth: depth, openImage: openImage, body: binread.New("its body", data[:start])}
	r.source.Loader = r.load
	index, err := decompress(data[start:end])
	r.readIndex(decode(index, &err))
	if err = cmp.Or(err, r.body.Err()); err == nil && (r.count != len(r.source.Symbols) || r.body.Len() > 0) {
		err = errors.New("its index does not match its body")
	}
	if err != nil {
		return nil, damaged(name, err)
	}
	if s := r.source; s.Version == code.Version1 && s.Arch == "" && len(s.Symbols) == 1 && openImage != nil {
		s.Reread = r.rereadBytes
	}
	return r.source, nil
}

// rereadBytes opens a file that version 1 kept as plain bytes, and that may now be unpacked or read as code.
func (r *reader) rereadBytes(view code.View) (*code.Source, error) {
	var f code.Function
	if err := r.source.Load(0, 0, &f); err != nil {
		return nil, err
	}
	if view != (code.View{}) || f.Name != code.Contents || len(f.Blocks) != 1 {
		return nil, errors.ErrUnsupported
	}
	return r.openImage(r.source.Name, f.Blocks[0].Bytes, view)
}

func (r *reader) readIndex(d decoder) {
	s := r.source
	count := 0
	for counter := d; counter.Next(); {
		if counter.Field == indexSymbol {
			count++
		}
	}
	s.Symbols = make([]code.Symbol, 0, count)
	for d.Next() {
		switch d.Field {
		case indexArch:
			s.Arch = d.text()
		case indexPartial:
			s.Partial, s.FromMemory = d.Number != 0, d.Number != 0
		case indexStripped:
			s.Stripped = d.Number != 0
		case indexUnread:
			s.Unread = d.message().unread()
		case indexImage:
			r.readImage(d.message())
		case indexOnceOtherwise:
			if s.Reread == nil {
				s.Reread = func(code.View) (*code.Source, error) { return nil, errors.ErrUnsupported }
			}
		case indexVersion:
			s.Version = code.Version(d.Number)
		case indexSymbol:
			if s.Symbols = append(s.Symbols, d.message().symbol()); s.Symbols[0].Alias {
				*d.Err = errors.New("its first symbol is an alias")
			}
		case indexChunk:
			r.readChunk(d.message())
		case indexMember:
			r.readMember(d.message())
		case indexSkip:
			s.Skipped = append(s.Skipped, d.message().skip())
		case indexWarning:
			s.Warnings = append(s.Warnings, d.text())
		default:
			d.unknown("source")
		}
	}
}

func (d decoder) symbol() (s code.Symbol) {
	for d.Next() {
		switch d.Field {
		case symbolName:
			s.Name = d.text()
		case symbolKey:
			s.Key = d.text()
		case symbolScope:
			s.Scope = d.text()
		case symbolAddress:
			s.Address = d.Number
		case symbolSize:
			s.Size = d.Number
		case symbolDatum:
			s.Datum = d.Number != 0
		case symbolAnonymous:
			s.Anonymous = d.Number != 0
		case symbolAlias:
			s.Alias = d.Number != 0
		case symbolPrivate:
			s.Private = d.Number != 0
		case symbolSince:
			s.Since = code.Version(d.Number)
		default:
			d.unknown("symbol")
		}
	}
	return s
}

func (d decoder) unread() *code.Unread {
	u := new(code.Unread)
	for d.Next() {
		switch d.Field {
		case unreadReason:
			u.Reason = d.text()
		case unreadContainer:
			u.Container = d.Number != 0
		default:
			d.unknown("reason")
		}
	}
	return u
}

func (d decoder) skip() (s code.Skip) {
	for d.Next() {
		switch d.Field {
		case skipFile:
			s.File = d.text()
		case skipName:
			s.Name = d.text()
		case skipReason:
			s.Reason = d.text()
		case skipHarmless:
			s.Harmless = d.Number != 0
		default:
			d.unknown("skip")
		}
	}
	return s
}

func (r *reader) readChunk(d decoder) {
	c := &chunk{first: r.count}
	for d.Next() {
		switch d.Field {
		case chunkSize:
			c.frame = r.body.Bytes(d.Number)
		case chunkRecords:
			c.count = int(min(d.Number, maxFrame))
		default:
			d.unknown("chunk")
		}
	}
	r.chunks, r.count = append(r.chunks, c), r.count+c.count
}

func (r *reader) readMember(d decoder) {
	var path, mode, owner, link, failure string
	var data []byte
	for d.Next() {
		switch d.Field {
		case memberPath:
			path = d.text()
		case memberSize:
			data = r.body.Bytes(d.Number)
		case memberMode:
			mode = d.text()
		case memberOwner:
			owner = d.text()
		case memberLink:
			link = d.text()
		case memberError:
			failure = d.text()
		default:
			d.unknown("member")
		}
	}
	r.source.Members = append(r.source.Members, code.Member{Path: path, Mode: mode, Owner: owner, Link: link, Open: func() (*code.Source, error) {
		if failure != "" {
			return nil, errors.New(failure)
		}
		return openSource(r.source.Name+"("+path+")", data, r.depth+1, r.openImage)
	}})
}

func (r *reader) load(i int, want code.Facets, f *code.Function) error {
	c := r.chunks[sort.Search(len(r.chunks), func(n int) bool { return i < r.chunks[n].first+r.chunks[n].count })]
	c.once.Do(c.decompress)
	if c.err != nil {
		return damaged(r.source.Name, c.err)
	}
	var err error
	saved := decode(c.records[i-c.first], &err).record(want, f)
	if err != nil {
		return damaged(r.source.Name, err)
	}
	return saved
}

func (c *chunk) decompress() {
	data, err := decompress(c.frame)
	c.records = make([][]byte, 0, c.count)
	for d := decode(data, &err); d.Next(); {
		if c.records = append(c.records, d.Bytes); d.Field != chunkRecord {
			d.unknown("chunk")
		}
	}
	if err == nil && len(c.records) != c.count {
		err = fmt.Errorf("a chunk holds %d functions, not %d", len(c.records), c.count)
	}
	c.err = err
}
