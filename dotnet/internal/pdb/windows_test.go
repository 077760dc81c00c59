package pdb

import (
	"encoding/binary"
	"reflect"
	"slices"
	"testing"

	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/format/pe"
)

// pack writes an int as four bytes, and anything else as it is.
func pack(values ...any) (data []byte) {
	for _, value := range values {
		switch value := value.(type) {
		case int:
			data = binary.LittleEndian.AppendUint32(data, uint32(value))
		case uint16:
			data = binary.LittleEndian.AppendUint16(data, value)
		case string:
			data = append(data, value...)
		case []byte:
			data = append(data, value...)
		}
	}
	return data
}

// container stores each stream in blocks that run backwards.
func container(streams ...[]byte) []byte {
	const blockSize = 512
	file := make([]byte, blockSize)
	store := func(data []byte) (list []byte) {
		for _, chunk := range slices.Backward(slices.Collect(slices.Chunk(data, blockSize))) {
			list = pack(len(file)/blockSize, list)
			file = pack(file, chunk, make([]byte, blockSize-len(chunk)))
		}
		return list
	}
	sizes, lists := pack(len(streams)), []byte(nil)
	for _, stream := range streams {
		sizes, lists = pack(sizes, len(stream)), pack(lists, store(stream))
	}
	directory := pack(sizes, lists)
	root := store(store(directory))
	copy(file, pack(msfMagic, blockSize, 1, len(file)/blockSize, len(directory), 0, root))
	return file
}

const testGUID = "0123456789abcdef"

// No compiler writes a Windows PDB on Linux. This one has three methods: the
// lines of the first are in two files, and those of the second name no file.
func sampleWindowsPDB() []byte {
	record := func(kind uint16, body ...any) []byte { return pack(uint16(len(pack(body...))+2), kind, pack(body...)) }
	symbols := pack(4, record(0x1101, make([]byte, 600))) // so that the stream spans blocks
	for i := range 3 {
		inner := pack(record(symBlock, 0, 0, 4, 0x10*i+2), record(symManagedSlot, 1, make([]byte, 12), "total\x00"), record(symEnd))
		head := func(end int) []byte {
			return record(symGlobalManaged, 0, end, 0, 9, 0, 0, 0x06000001+i, 0x10*i, uint16(1))
		}
		symbols = pack(symbols, head(len(symbols)+len(head(0))+len(inner)), inner, record(symEnd))
	}
	subsection := func(kind int, body ...any) []byte { return pack(kind, len(pack(body...)), pack(body...)) }
	lines := pack(
		subsection(subsectionLines, 0, uint16(1), uint16(1), 9,
			0, 2, 0, 0, 1<<24|10, 6, metadata.HiddenLine, uint16(3), uint16(8), 0,
			8, 1, 0, 4, 20, uint16(1), uint16(2)),
		subsection(subsectionLines, 0x10, uint16(1), uint16(0), 9, 800, 1, 0, 0, 30),
		subsection(subsectionLines, 0x20, uint16(1), uint16(0), 9, 0, 1, 0, 0, 40),
		subsection(subsectionChecksums, 1, 0, 9, 0))
	module := pack(make([]byte, 34), uint16(5), len(symbols), 0, len(lines), make([]byte, 16), "T\x00T\x00")
	const names = "\x00C:\\a.cs\x00b.cs\x00"
	return container(nil,
		pack(0, 0, 2, testGUID, 7, "/names\x00", 1, 1, 1, 1, 0, 0, 4), nil,
		pack(0, 0, 1, make([]byte, 12), len(module), make([]byte, 36), module),
		pack(0, 1, len(names), names), pack(symbols, lines))
}

func TestWindowsPDB(t *testing.T) {
	w, err := parseWindows(sampleWindowsPDB())
	if err != nil {
		t.Fatal(err)
	}
	for age, want := range map[uint32]bool{1: true, 2: true, 3: false} {
		if w.matches(pe.CodeView{GUID: [16]byte([]byte(testGUID)), Age: age}) != want || w.matches(pe.CodeView{Age: age}) {
			t.Errorf("age %d: want a match to be %v, and none with another GUID", age, want)
		}
	}
	points, err := w.SequencePoints(metadata.MethodDef.Token(1))
	want := []metadata.SequencePoint{
		{Offset: 0, File: `C:\a.cs`, Line: 10, Column: 3, EndLine: 11, EndColumn: 8},
		{Offset: 4, File: "b.cs", Line: 20, Column: 1, EndLine: 20, EndColumn: 2},
		{Offset: 6, File: `C:\a.cs`, Line: metadata.HiddenLine, EndLine: metadata.HiddenLine},
	}
	if err != nil || !reflect.DeepEqual(points, want) {
		t.Errorf("got %+v, %v", points, err)
	}
	if point, ok := Line(points, 7); !ok || point != want[1] {
		t.Errorf("hidden code got the point %+v", point)
	}
	if _, err := w.SequencePoints(metadata.MethodDef.Token(2)); err == nil {
		t.Error("lines that name no file were accepted")
	}
	if points, err := w.SequencePoints(metadata.MethodDef.Token(3)); err != nil || len(points) != 1 || points[0].Line != 40 {
		t.Errorf("the method after the faulty one: got %+v, %v", points, err)
	}
	if got := w.Locals(metadata.MethodDef.Token(3)); !slices.Equal(got, []metadata.Local{{Index: 1, Name: "total", Start: 2, End: 6}}) {
		t.Errorf("got the locals %+v", got)
	}
}

func FuzzWindowsPDB(f *testing.F) {
	sample := sampleWindowsPDB()
	for at := 0; at < len(sample); at += 61 {
		f.Add(slices.Concat(sample[:at], []byte{0xff}, sample[at+1:]))
	}
	f.Fuzz(func(_ *testing.T, data []byte) {
		if w, err := parseWindows(data); err == nil {
			for row := range uint32(4) {
				_, _ = w.SequencePoints(metadata.MethodDef.Token(row))
				w.Locals(metadata.MethodDef.Token(row))
			}
		}
	})
}
