package process

import (
	"slices"
	"testing"
	"time"

	"github.com/sonde-tools/sonde/process/arch"
)

const (
	sampleStat = "41 (a) R (b\n) D 7 41 41 0 -1 4194304 1 0 0 0 12 3 0 0 20 0 5 0 99 0 0"
	sampleMaps = "1000-2000 r-xp 00003000 fe:00 77     /opt/my app/lib (1).so (deleted)\n2000-3000 rw-p 00000000 00:00 0 \n"
)

func TestParseProc(t *testing.T) {
	if s, _ := parseStat([]byte(sampleStat)); s != (stat{name: "a) R (b\n", state: Uninterruptible, parent: 7, threads: 5, cpu: 150 * time.Millisecond, ticks: ticks{12, 3}}) {
		t.Errorf("got %+v", s)
	}
	want := []Mapping{
		{Range: Range{0x1000, 0x2000}, Path: "/opt/my app/lib (1).so", Offset: 0x3000, Deleted: true, Readable: true, Executable: true, inode: 77},
		{Range: Range{0x2000, 0x3000}, Readable: true, Writable: true},
	}
	if got := parseMaps(sampleMaps); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func FuzzProc(f *testing.F) {
	for _, seed := range []string{sampleStat, sampleMaps, "202 0x1 0x80 0x2 0x0 0x0 0x0 0x7ffc 0x4010", "-1 0x7ffc 0x4010"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parseStat([]byte(text))
		new(Thread).parseSyscall(arch.AMD64, []byte(text))
		mappings := parseMaps(text)
		for i := 1; i < len(mappings); i++ {
			if mappings[i].Start < mappings[i-1].End {
				t.Fatalf("%+v overlaps %+v", mappings[i], mappings[i-1])
			}
		}
	})
}
