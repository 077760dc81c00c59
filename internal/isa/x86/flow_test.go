package x86

import (
	"testing"

	"github.com/sonde-tools/sonde/internal/format/cfi"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process/arch"
)

// TestFlowAgreesWithCFI compares the analysis with the compiler's own word, at calls throughout glibc.
func TestFlowAgreesWithCFI(t *testing.T) {
	f, err := elf.Open(testbed.NeedFile(t, "/lib/x86_64-linux-gnu/libc.so.6", "libc6"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	var agree, differ, unknown int
	for fde := range cfi.Loaded(f).FDEs() {
		text := f.From(fde.Start)[:fde.End-fde.Start]
		if first, _ := cfi.RowAt(&fde, fde.Start); first.CFA.Offset != 8 || len(text) > 2000 {
			continue // a cold part, or slow to do call by call
		}
		var in Inst
		for at := 0; at < len(text); at += int(in.Len) {
			if in.Scan(text[at:]); in.Flow != Call {
				continue
			}
			row, _ := cfi.RowAt(&fde, fde.Start+uint64(at))
			l := FrameAt(Question{Code: text, Offset: at + int(in.Len), Returning: true})
			switch distance := map[arch.Reg]int32{arch.RSP: l.Depth, arch.RBP: l.FP}[arch.Reg(row.CFA.From)]; int64(distance) {
			case 0:
				unknown++
			case row.CFA.Offset:
				agree++
			default:
				differ++
				t.Logf("at %#x the frame is %d bytes, not %d", fde.Start+uint64(at), row.CFA.Offset, distance)
			}
		}
	}
	t.Logf("%d calls agree, %d differ, %d are unknown", agree, differ, unknown)
	if agree < 5000 || differ > 0 || unknown > agree/50 {
		t.Fail()
	}
}

func FuzzFlow(f *testing.F) {
	f.Add([]byte("\x55\x48\x89\xe5\x53\x48\x83\xec\x18\x74\x05\xe8\x00\x00\x00\x00\x90\xff\xe0\xc9\xc3"), 16, true)
	f.Fuzz(func(t *testing.T, text []byte, offset int, flag bool) {
		if l := FrameAt(Question{text, offset, flag, offset%2 == 0}); l.Depth < 0 || l.FP < 0 {
			t.Fatalf("got %+v", l)
		}
	})
}
