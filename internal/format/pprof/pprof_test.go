package pprof

import (
	"bytes"
	"fmt"
	"runtime"
	runtimepprof "runtime/pprof"
	"testing"

	oracle "github.com/google/pprof/profile"
)

// heapProfile is one of Go's own, with mappings, inlined calls and labels, and no compression.
func heapProfile(t testing.TB) []byte {
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 1
	var compressed, plain bytes.Buffer
	fmt.Fprintf(&plain, "%v", map[string]int{t.Name(): 1})
	plain.Reset()
	runtime.GC()
	if err := runtimepprof.WriteHeapProfile(&compressed); err != nil {
		t.Fatal(err)
	}
	p, err := oracle.Parse(&compressed)
	if err != nil || len(p.Sample) == 0 || p.WriteUncompressed(&plain) != nil {
		t.Fatalf("no heap profile: %v", err)
	}
	return plain.Bytes()
}

// describe words what this package keeps of a profile.
func describe(p *oracle.Profile) string {
	text := fmt.Appendln(nil, p.TimeNanos, p.DurationNanos, p.Period, p.PeriodType.Type, p.PeriodType.Unit, p.SampleType[0].Type, p.SampleType[0].Unit)
	for _, s := range p.Sample {
		text = fmt.Appendln(text, s.Value, s.Label, s.NumLabel)
		for _, l := range s.Location {
			text = fmt.Appendln(text, l.Address, l.Mapping.Start, l.Mapping.File)
			for _, line := range l.Line {
				text = fmt.Appendln(text, line.Line, line.Function.Name, line.Function.SystemName, line.Function.Filename)
			}
		}
	}
	return string(text)
}

func rewrite(t *testing.T, p *Profile) *oracle.Profile {
	var written bytes.Buffer
	if err := p.Write(&written); err != nil {
		t.Fatal(err)
	}
	again, err := oracle.Parse(&written)
	if err != nil {
		t.Fatal(err)
	}
	return again
}

func TestAgainstPprof(t *testing.T) {
	data := heapProfile(t)
	want, _ := oracle.ParseUncompressed(data)
	p, err := Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	if got := describe(rewrite(t, p)); got != describe(want) {
		t.Errorf("got\n%s\nwant\n%s", got, describe(want))
	}
	if _, err := Parse(append(data, data...)); err == nil {
		t.Error("two profiles were read as one")
	}
}

// FuzzParse requires that pprof takes whatever is accepted here, once it is written again.
func FuzzParse(f *testing.F) {
	f.Add(heapProfile(f))
	f.Add([]byte("main;work 3\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := Parse(data); err == nil && len(rewrite(t, p).Sample) != len(p.Sample) {
			t.Error("samples were lost")
		}
	})
}
