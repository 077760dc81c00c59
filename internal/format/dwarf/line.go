package dwarf

import (
	"fmt"
	"path"
	"sort"
	"strings"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/interval"
)

// A Row of the line table holds from its address to the next row's.
type Row struct {
	Address     uint64
	File        string
	Line        int
	EndSequence bool // the row only marks the end of the one before
}

type packedRow struct {
	address    uint64
	file, line uint32 // with endOfSequence in the file of a row that only marks that
}

const endOfSequence = 1 << 31

// A lineTable is a unit's line program (6.2), run to its end.
type lineTable struct {
	encoding
	unit        *Unit
	directories []value
	files       []fileEntry
	rows        []packedRow
	sequences   interval.Index[[2]int] // the bounds of each in rows

	instructionSize       uint64
	lineBase              int8
	lineRange, opcodeBase uint8
	operandCounts         []byte
}

type fileEntry struct {
	name      value
	directory uint64
}

// Rows returns the unit's line table in the order of its program.
func (u *Unit) Rows() ([]Row, error) {
	t, err := u.lines()
	if err != nil {
		return nil, err
	}
	rows := make([]Row, len(t.rows))
	paths := map[uint32]string{}
	for i, row := range t.rows {
		isEnd := row.file&endOfSequence != 0
		row.file &^= endOfSequence
		file, ok := paths[row.file]
		if !ok {
			if file, err = t.path(uint64(row.file)); err != nil {
				return nil, u.wrap(err)
			}
			paths[row.file] = file
		}
		rows[i] = Row{row.address, file, int(row.line), isEnd}
	}
	return rows, nil
}

// find returns the last row at or before pc in the sequence that covers pc.
func (t *lineTable) find(pc uint64) (packedRow, bool) {
	bounds, ok := t.sequences.Find(pc)
	if !ok {
		return packedRow{}, false
	}
	rows := t.rows[bounds[0]:bounds[1]]
	return rows[max(0, sort.Search(len(rows), func(i int) bool { return rows[i].address > pc })-1)], true
}

// path returns the full name of a file, or "" if there is no such file.
func (t *lineTable) path(index uint64) (string, error) {
	if index >= uint64(len(t.files)) || !t.files[index].name.present() {
		return "", nil
	}
	file := t.files[index]
	name, err := t.unit.text(file.name)
	// The first directory is the compiler's, and the others are relative to it.
	for _, i := range []uint64{file.directory, 0} {
		if err != nil || isAbsolute(name) || i >= uint64(len(t.directories)) {
			break
		}
		var directory string
		if directory, err = t.unit.text(t.directories[i]); directory != "" {
			name = directory + "/" + name
		}
		if i == 0 {
			break
		}
	}
	// Past a symbolic link such as /lib, dropping ".." would name another file.
	if isAbsolute(name) && strings.Contains(name, "/../") {
		return name, err
	}
	return path.Clean(name), err
}

func isAbsolute(name string) bool {
	return strings.HasPrefix(name, "/") || len(name) > 2 && name[1] == ':'
}

func (u *Unit) readLines() (*lineTable, error) {
	t := &lineTable{encoding: u.encoding, unit: u}
	list := u.root.get(atStmtList)
	if !list.present() {
		return t, nil
	}
	data, offsetSize, err := u.data.line.contribution(list.number)
	if err == nil {
		t.offsetSize = offsetSize
		r := binread.New("program", data)
		t.readHeader(&r)
		t.run(&r)
		err = r.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("line table at .debug_line+%#x: %w", list.number, err)
	}
	t.sequences.Seal()
	return t, nil
}

// readHeader reads the header (6.2.4) and leaves r at the program.
func (t *lineTable) readHeader(r *binread.Reader) {
	r.Skip(lengthSize(t.offsetSize))
	if t.version = r.U16(); t.version < 2 || t.version > 5 {
		r.Failf("version %d is not supported", t.version)
	}
	if t.version >= 5 {
		r.Skip(2) // the sizes of an address and a segment selector
	}
	headerSize := r.Uint(t.offsetSize)
	program := r.Offset() + headerSize
	t.instructionSize = uint64(r.U8())
	if t.version >= 4 {
		r.Skip(1) // operations per instruction, for VLIW machines
	}
	r.Skip(1) // default_is_stmt
	t.lineBase, t.lineRange, t.opcodeBase = int8(r.U8()), r.U8(), r.U8()
	if t.lineRange == 0 || t.opcodeBase == 0 {
		r.Failf("line_range or opcode_base is 0")
		return
	}
	t.operandCounts = r.Bytes(uint64(t.opcodeBase) - 1)
	if t.version >= 5 {
		for _, directory := range t.readPaths(r) {
			t.directories = append(t.directories, directory.name)
		}
		t.files = t.readPaths(r)
	} else {
		t.directories = []value{t.unit.root.get(atCompDir)}
		for name := r.CBytes(); len(name) > 0; name = r.CBytes() {
			t.directories = append(t.directories, value{form: formString, bytes: name})
		}
		t.files = []fileEntry{{}} // they count from 1
		for name := r.CBytes(); len(name) > 0; name = r.CBytes() {
			t.addFile(r, name)
		}
	}
	r.Seek(program)
}

func (t *lineTable) addFile(r *binread.Reader, name []byte) {
	t.files = append(t.files, fileEntry{value{form: formString, bytes: name}, r.ULEB()})
	r.ULEB() // time
	r.ULEB() // size
}

// readPaths reads a self-describing table of directories or files (6.2.4.1).
func (t *lineTable) readPaths(r *binread.Reader) (paths []fileEntry) {
	const contentPath, contentDirectory = 1, 2
	columns := make([]attributeSpec, r.U8())
	for i := range columns {
		columns[i] = attributeSpec{name: uint16(r.ULEB()), form: uint16(r.ULEB())}
	}
	for count := r.ULEB(); count > 0 && r.Err() == nil; count-- {
		var file fileEntry
		start := r.Offset()
		for _, column := range columns {
			switch v := t.read(r, column.form); column.name {
			case contentPath:
				file.name = v
			case contentDirectory:
				file.directory = v.number
			}
		}
		if r.Offset() == start {
			r.Failf("a file entry has no content")
		}
		paths = append(paths, file)
	}
	return paths
}

// Standard and extended opcodes (7.22).
const (
	lineExtended = iota
	lineCopy
	lineAdvancePC
	lineAdvanceLine
	lineSetFile
	_ // set_column
	_ // negate_stmt
	_ // set_basic_block
	lineConstAddPC
	lineFixedAdvancePC

	lineEndSequence = 1
	lineSetAddress  = 2
	lineDefineFile  = 3
)

// run runs the line program (6.2.5).
func (t *lineTable) run(r *binread.Reader) {
	initial := packedRow{file: 1, line: 1}
	row, first := initial, 0
	t.rows = make([]packedRow, 0, r.Len()/4)
	for r.Len() > 0 && r.Err() == nil {
		opcode := r.U8()
		if opcode >= t.opcodeBase {
			special := opcode - t.opcodeBase
			row.address += uint64(special/t.lineRange) * t.instructionSize
			row.line += uint32(int(t.lineBase) + int(special%t.lineRange))
			t.rows = append(t.rows, row)
			continue
		}
		switch opcode {
		case lineExtended:
			operands := r.Sub(r.ULEB())
			switch operands.U8() {
			case lineEndSequence:
				row.file |= endOfSequence
				t.endSequence(first, row)
				row, first = initial, len(t.rows)
			case lineSetAddress:
				row.address = operands.Uint(min(8, operands.Len()))
			case lineDefineFile:
				t.addFile(&operands, operands.CBytes())
			}
		case lineCopy:
			t.rows = append(t.rows, row)
		case lineAdvancePC:
			row.address += r.ULEB() * t.instructionSize
		case lineAdvanceLine:
			row.line += uint32(r.SLEB())
		case lineSetFile:
			row.file = uint32(min(r.ULEB(), endOfSequence-1))
		case lineConstAddPC:
			row.address += uint64((255-t.opcodeBase)/t.lineRange) * t.instructionSize
		case lineFixedAdvancePC:
			row.address += uint64(r.U16())
		default:
			for range t.operandCounts[opcode-1] {
				r.ULEB()
			}
		}
	}
}

// endSequence closes the rows from first on, or drops those of discarded code.
func (t *lineTable) endSequence(first int, end packedRow) {
	t.rows = append(t.rows, end)
	if low := t.rows[first].address; t.unit.data.isCode(Range{low, end.address}) {
		t.sequences.Add(low, end.address, [2]int{first, len(t.rows) - 1})
	} else {
		t.rows = t.rows[:first]
	}
}
