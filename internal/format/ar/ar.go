// Package ar reads Unix archives in place: the GNU and BSD dialects, and GNU's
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

	// Thin says that Data is absent, and Name is a path from the archive's directory.
	Thin bool
}

// Is reports whether data starts like an archive.
func Is(data []byte) bool {
	return bytes.HasPrefix(data, []byte(magic)) || bytes.HasPrefix(data, []byte(thinMagic))
}

// Members lists an archive's files in order, without its symbol and name tables.
// Errors carry name.
func Members(name string, data []byte) ([]Member, error) {
	r := binread.New(name, data)
	thin := string(r.Bytes(uint64(len(magic)))) == thinMagic
	if !Is(data) {
		r.Failf("not an archive")
	}
	var members []Member
	var longNames []byte
	for r.Len() > 0 {
		m := Member{Name: string(bytes.TrimRight(r.Bytes(16), " "))}
		r.Skip(12 + 6 + 6 + 8) // time, owner, group, mode
		size, err := strconv.ParseUint(string(bytes.TrimSpace(r.Bytes(10))), 10, 63)
		if end := r.Bytes(2); err != nil || string(end) != "`\n" {
			r.Failf("expected an archive member's header (%w)", advice.ErrDamaged)
		}
		isTable := m.Name == "/" || m.Name == "//" || m.Name == "/SYM64/"
		if m.Thin = thin && !isTable; !m.Thin {
			m.Data = r.Bytes(size)
			r.Align(2)
		}
		if m.Name == "//" {
			longNames = m.Data
		}
		if !isTable && !m.readName(longNames) {
			r.Failf("the member name %q points outside its table (%w)", m.Name, advice.ErrDamaged)
		}
		if !isTable && !strings.HasPrefix(m.Name, "__.SYMDEF") {
			members = append(members, m)
		}
	}
	if r.Err() != nil {
		return nil, r.Err()
	}
	return members, nil
}

// readName follows a header's name: GNU's "/OFFSET" into the table of long
// names, or BSD's "#1/LENGTH" into the start of the data.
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
		offset, err := strconv.ParseUint(strings.TrimRight(digits, " /"), 10, 63)
		if err != nil || offset >= uint64(len(longNames)) {
			return false
		}
		rest := longNames[offset:]
		name, _, _ := bytes.Cut(rest[:min(len(rest), longest)], []byte("\n"))
		m.Name = string(name)
	}
	m.Name = strings.TrimSuffix(m.Name, "/")
	return true
}
