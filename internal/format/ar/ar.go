// Package ar reads Unix archives in place: the GNU, BSD and COFF dialects, and GNU's
// thin archives.
package ar

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
)

const (
	magic     = "!<arch>\n"
	thinMagic = "!<thin>\n"
)

// A Member is one file of an archive.
type Member struct {
	Name string
	Data []byte // part of the archive's bytes

	// Header is the offset of the member's header, and End that of the end of its Data.
	Header, End int

	// Thin says that Data is absent, and Name is a path from the archive's directory.
	Thin bool

	// Origin, if it is not zero, says that the file at that path is an archive
	// too, and that this is the member whose header is at this offset in it.
	Origin uint64
}

// Is reports whether data starts like an archive.
func Is(data []byte) bool {
	return bytes.HasPrefix(data, []byte(magic)) || bytes.HasPrefix(data, []byte(thinMagic))
}

// Members lists an archive's files in order, without its symbol and name tables.
// Errors carry name.
func Members(name string, data []byte) ([]Member, error) {
	var members []Member
	r := newReader(name, data)
	for r.Len() > 0 {
		header := int(r.Offset())
		if m, isFile := r.next(); isFile {
			m.Header = header
			members = append(members, m)
		}
	}
	if r.Err() != nil {
		return nil, r.Err()
	}
	return members, nil
}

// MemberAt returns the member that a thin archive names by its [Member.Origin].
func MemberAt(name string, data []byte, origin uint64) (Member, error) {
	r := newReader(name, data)
	for isFile := false; !isFile && r.Len() > 0; { // the tables come first
		_, isFile = r.next()
	}
	r.Seek(origin)
	m, isFile := r.next()
	if !isFile || m.Thin {
		r.Failf("expected the member that a thin archive names (it has changed, or is %w)", advice.ErrDamaged)
	}
	if r.Err() != nil {
		return Member{}, r.Err()
	}
	return m, nil
}

type reader struct {
	binread.Reader
	thin      bool
	longNames []byte
}

func newReader(name string, data []byte) *reader {
	r := &reader{Reader: binread.New(name, data)}
	r.thin = string(r.Bytes(uint64(len(magic)))) == thinMagic
	if !Is(data) {
		r.Failf("not an archive")
	}
	return r
}

// next reads a file, or one of the archive's own tables.
func (r *reader) next() (m Member, isFile bool) {
	m.Name = string(bytes.TrimRight(r.Bytes(16), " "))
	r.Skip(12 + 6 + 6 + 8) // time, owner, group, mode
	size, err := strconv.ParseUint(string(bytes.TrimSpace(r.Bytes(10))), 10, 63)
	if end := r.Bytes(2); err != nil || string(end) != "`\n" {
		r.Failf("expected an archive member's header (%w)", advice.ErrDamaged)
	}
	isTable := m.Name == "/" || m.Name == "//" || m.Name == "/SYM64/" || m.Name == "/<ECSYMBOLS>/"
	m.Thin = r.thin && !isTable
	if !m.Thin {
		m.Data = r.Bytes(size)
		m.End = int(r.Offset())
		r.Align(2)
	}
	if m.Name == "//" {
		r.longNames = m.Data
	}
	if !isTable && !m.readName(r.longNames) {
		r.Failf("the member name %q points outside its table (%w)", m.Name, advice.ErrDamaged)
	}
	return m, !isTable && !strings.HasPrefix(m.Name, "__.SYMDEF")
}

// readName follows a header's name: GNU's "/OFFSET" or "/OFFSET:ORIGIN" into the
// table of long names, or BSD's "#1/LENGTH" into the start of the data.
func (m *Member) readName(longNames []byte) bool {
	if digits, ok := strings.CutPrefix(m.Name, "#1/"); ok {
		n, err := strconv.ParseUint(digits, 10, 63)
		name, ok := binread.Slice(m.Data, 0, n)
		if err != nil || !ok {
			return false
		}
		m.Name, m.Data = string(bytes.TrimRight(name, "\x00")), m.Data[n:]
		return true
	}
	if digits, ok := strings.CutPrefix(m.Name, "/"); ok {
		const longest = 4096 // PATH_MAX
		digits, origin, isNested := strings.Cut(strings.TrimRight(digits, " /"), ":")
		offset, err := strconv.ParseUint(digits, 10, 63)
		if err == nil && isNested {
			m.Origin, err = strconv.ParseUint(origin, 10, 63)
		}
		if err != nil || offset >= uint64(len(longNames)) || isNested && !m.Thin {
			return false
		}
		name := longNames[offset:]
		name = name[:min(len(name), longest)]
		if end := bytes.IndexAny(name, "\n\x00"); end >= 0 { // the latter in COFF
			name = name[:end]
		}
		m.Name = string(name)
	}
	m.Name = strings.TrimSuffix(m.Name, "/")
	return true
}
