package process

import (
	"slices"
	"testing"

	"github.com/sonde-tools/sonde/process/arch"
)

const sampleMaps = "1000-2000 r-xp 00003000 fe:00 77     /opt/my app/lib (1).so (deleted)\n2000-3000 rw-p 00000000 00:00 0 \n"

func TestParseProc(t *testing.T) {
	want := []Mapping{
		{Range: Range{0x1000, 0x2000}, Path: "/opt/my app/lib (1).so", Offset: 0x3000, Deleted: true, Readable: true, Executable: true, inode: 77},
		{Range: Range{0x2000, 0x3000}, Readable: true, Writable: true},
	}
	if got := parseMaps(sampleMaps); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func FuzzProc(f *testing.F) {
	for _, seed := range []string{sampleMaps, "202 0x1 0x80 0x2 0x0 0x0 0x0 0x7ffc 0x4010", "-1 0x7ffc 0x4010"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		new(Thread).parseSyscall(arch.AMD64, []byte(text))
		mappings := parseMaps(text)
		for i := 1; i < len(mappings); i++ {
			if mappings[i].Start < mappings[i-1].End {
				t.Fatalf("%+v overlaps %+v", mappings[i], mappings[i-1])
			}
		}
	})
}
