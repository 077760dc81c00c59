package symbols

import (
	"path/filepath"
	"testing"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func libjvmNames(t testing.TB) (names []string) {
	f, err := elf.Open(filepath.Join(testbed.Toolchain(t, "jdk21"), "lib", "jvm", "lib", "server", "libjvm.so"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	table := f.Symbols()
	for i := range table.Len() {
		names = append(names, string(table.Name(table.At(i))))
	}
	return names
}

func TestPlainNamesDemangleAlike(t *testing.T) {
	plain := 0
	for _, name := range libjvmNames(t) {
		if got, ok := demanglePlain(name); ok {
			if plain++; got != demangleWith(name) {
				t.Fatalf("%s: got %s, want %s", name, got, demangleWith(name))
			}
		}
	}
	if plain < 40000 {
		t.Errorf("only %d names were plain", plain)
	}
}

func FuzzPlainNames(f *testing.F) {
	for _, name := range []string{"_Z1fv", "_Z1@", "_ZL3max", "_ZNK1a1b1cEPKcRS0_S2_", "_ZN1aC2ERKS_", "_ZN1aD0Ev", "_Z1fN1a1bENS_1cEz",
		"_ZN1aIiE1bIP1cLb1EEET_S_IS2_EPKS4_.isra.0.cold", "_ZN1aILN1b1cE5ELS1_n0ELm2EEC1Ev", "_Z1fIl1aEPT0_RT_"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if got, ok := demanglePlain(name); ok && got != demangleWith(name) {
			t.Errorf("got %s, want %s", got, demangleWith(name))
		}
	})
}

func BenchmarkDemangle(b *testing.B) {
	names := libjvmNames(b)
	for label, demangle := range map[string]func(string) string{"general": func(name string) string { return demangleWith(name) }, "plain first": Demangle} {
		b.Run(label, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				demangle(names[i%len(names)])
			}
		})
	}
}
