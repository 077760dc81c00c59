package elfcode_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/diff"
)

func TestConstantsReadAsNumbers(t *testing.T) {
	const scalar = `double f(double x) { return x + «0.3|0.35»; }`
	arm := []string{gccARM64 + " -O2", gccARM64 + " -O0 -c", clangARM64 + " -O2"}
	for _, c := range []struct {
		source, before, after string
		modes                 []string
	}{
		{scalar, "0.3", "0.35", append(arm, "gcc -O2", "gcc -O0 -c", "gcc -O2 -mfma -fno-pie -no-pie -s", "clang-19 -O2 -c")},
		{`double f(double x) { return x * «20.2|40.4»; }`, "20.2", "40.4", []string{"gcc -O2", arm[2]}}, // all of whose bytes are letters
		{`float f(float x) { return x * «0.7f|0.9f»; }`, "0.7", "0.9", append(arm[:1:1], "gcc -O2")},
		{`long double f(long double x) { return x + «0.3L|0.35L»; }`, "0.3", "0.35", []string{"gcc -O2"}},
		{`void f(double *x) { x[0] += «0.3|0.35»; x[1] += 20.2; }`, "0.3, 20.2", "0.35, 20.2", []string{"gcc -O3", "clang-19 -O3"}},
		{`double t[] = {20.2, «0.3|0.35»};`, "20.2, 0.3", "20.2, 0.35", []string{"gcc"}},
	} {
		for _, mode := range c.modes {
			t.Run(c.source+"/"+mode, func(t *testing.T) {
				side := func(which string) string {
					return buildText(t, mode, "x.c", prelude+choice.ReplaceAllString(c.source, which))
				}
				r := compare(t, open(t, side("$1")), open(t, side("$2")), 0)
				var before, after string
				for _, change := range slices.Concat(r.Functions, r.Data) {
					detail, _ := change.Detail() // which compare has checked
					for _, section := range detail.Sections {
						for _, row := range section.Rows {
							if row.Op != diff.Equal {
								before, after = before+row.A.Text+")\n", after+row.B.Text+")\n"
							}
						}
					}
				}
				if !strings.Contains(before, c.before+")") || !strings.Contains(after, c.after+")") || strings.Contains(before+after, `"`) {
					t.Errorf("the changed lines are\n%sand\n%s", before, after)
				}
			})
		}
	}
}
