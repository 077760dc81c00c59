package pattern

import "testing"

func TestNamesMatchAsTheyPair(t *testing.T) {
	for _, c := range []struct {
		pattern, symbol string
		want            bool
	}{
		{"f", "f.isra.0", true},
		{"f", "f.part.0.constprop.12", true},
		{"f", "f.llvm.1234", true},
		{"f", "f.__uniq.99.specialized.1", true},
		{"count", "count.1", true},
		{"f", "f2.isra.0", false},
		{"main", "main.run", false},
		{"f.isra.3", "f.isra.0", true},
		{"f.isra", "f.isra.0", true},
		{"f.isra.3", "f.part.3", false},
		{"f.isra.3", "f", false},
		{"f.llvm.77", "f.llvm.1234", true},
		{"f.llvm.77", "f", true},
		{"ns::f", "_ZN2ns1fEi.constprop.0", true},
		{"ns::f(int)", "_ZN2ns1fEi.constprop.0", true},
		{"ns::f(int) [clone .constprop.7]", "_ZN2ns1fEi.constprop.0", true},
		{"_ZN3app3run17h0123456789abcdefE", "_ZN3app3run17hfedcba9876543210E.llvm.5", true},
		{"app::run", "_ZN3app3run17hfedcba9876543210E.llvm.5", true},
	} {
		set, err := Compile([]string{c.pattern})
		if err != nil || set.Match("", c.symbol) != c.want {
			t.Errorf("%s against %s: want %t (%v)", c.pattern, c.symbol, c.want, err)
		}
	}
}
