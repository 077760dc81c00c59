package profile

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	runtimepprof "runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	pprof "github.com/google/pprof/profile"
)

func readText(t *testing.T, text string, rate int) *Profile {
	t.Helper()
	p, err := Read(strings.NewReader(text), rate)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestReadFolded(t *testing.T) {
	for _, text := range []string{
		"main;f(int, int) 3\nmain 1\n",
		"\ufeffmain;f(int, int) 3\r\n\r\n  main\t1 \r\nunused 0",
		"\xff\xfe" + strings.Join(strings.Split("main;f(int, int) 3\r\nmain 1\r\n", ""), "\x00") + "\x00",
	} {
		p := readText(t, text, 10)
		if got := fmt.Sprint(p.Functions(), p.Time(p.Samples), len(p.Warnings)); got != "[{f(int, int)   3 3} {main   1 4}] 400ms 1" {
			t.Errorf("%q reads as %s", text, got)
		}
	}
}

func storedAs(kind, unit string, values ...int64) string {
	f := &pprof.Function{ID: 1, Name: "f"}
	at := []*pprof.Location{{ID: 1, Line: []pprof.Line{{Function: f}}}}
	p := &pprof.Profile{SampleType: []*pprof.ValueType{{Type: kind, Unit: unit}}, Function: []*pprof.Function{f}, Location: at}
	for _, value := range values {
		p.Sample = append(p.Sample, &pprof.Sample{Location: at, Value: []int64{value}})
	}
	var out strings.Builder
	_ = p.WriteUncompressed(&out)
	return out.String()
}

func TestReadKeepsTimes(t *testing.T) {
	if p := readText(t, storedAs("delay", "microseconds", 1500, 250), 0); p.Time(p.Samples) != 1750*time.Microsecond || !p.Wall {
		t.Errorf("got %+v", p)
	}
}

func TestReadRefuses(t *testing.T) {
	var heap bytes.Buffer
	if err := runtimepprof.WriteHeapProfile(&heap); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"":                                    "it is empty",
		"hello there\n":                       "neither pprof nor folded",
		"main 1\nmain;work\n":                 "line 2 does not end with a count",
		"main 999999999999999\n":              "more than a century",
		heap.String():                         `it counts "inuse_space", and not time`,
		heap.String()[:40]:                    "cut short",
		storedAs("cpu", "nanoseconds", 5, -5): "negative times",
	} {
		if _, err := Read(strings.NewReader(text), 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Two draws from one program differ only by noise, at any rates; a function that takes 15% longer comes first.
func TestCompare(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(rate int, slowdown float64) *Profile {
		var text strings.Builder
		for i := range 20 {
			mean := 2 * float64(rate)
			if i == 7 {
				mean *= slowdown
			}
			count := 0
			for sum := random.ExpFloat64(); sum < mean; sum += random.ExpFloat64() {
				count++
			}
			fmt.Fprintf(&text, "main;f%d %d\n", i, count)
		}
		return readText(t, text.String(), rate)
	}
	falseAlarms := 0
	for range 50 {
		changes := Compare(draw(2000, 1), draw(4000, 1.15))
		if c := changes[0]; c.Name != "f7" || c.Noise || (c.Growth()-300*time.Millisecond).Abs() > 150*time.Millisecond {
			t.Fatalf("the first is %+v", c)
		}
		falseAlarms += len(slices.DeleteFunc(changes[1:], func(c Change) bool { return c.Noise }))
	}
	if falseAlarms > 9 {
		t.Errorf("%d of 950 unchanged functions are not marked as noise", falseAlarms)
	}
}

const someKernelSymbols = "0000000000000000 A fixed\nffffffff81000100 t second\t[module]\nffffffff81000000 T first\nffffffff81000200 T _etext\n"

func TestKernelNames(t *testing.T) {
	const base = 0xffffffff81000000
	got := parseKernelSymbols([]byte(someKernelSymbols)).names([]uint64{base + 0x100, base + 0x100, base + 0x300, 5})
	if want := []string{"second", "first", "[kernel]", "[kernel]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("main;work 12\n")
	f.Add(storedAs("cpu", "nanoseconds", 10, 20))
	f.Add(someKernelSymbols)
	f.Fuzz(func(t *testing.T, text string) {
		parseKernelSymbols([]byte(text)).names([]uint64{0, 1 << 63})
		if p, err := Read(strings.NewReader(text), 0); err == nil {
			if p.Period <= 0 || p.Time(p.Samples) < 0 {
				t.Errorf("%d samples of %v", p.Samples, p.Period)
			}
			p.Callers()
			p.Waits()
			Compare(p, p)
		}
	})
}
