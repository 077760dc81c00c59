//go:build linux

package hotspot_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestGraal(t *testing.T) {
	jdk := testbed.GraalVM(t)
	program := jdk.Start(classes(t), append([]string{"-Xbatch", "-XX:+UseG1GC"}, targetArgs...)...)
	p := open(t, program.Arg())
	checkAgainstJstack(t, jdk, p)
	worker := threadNamed(t, dump(t, p.Target), "worker-0")
	expect(t, frameOf(t, worker, "Target.middle").Tier == "graal", "%s", show(worker))

	a := compiledCode(t, program.Arg())
	named := func(suffix string) bool {
		return slices.ContainsFunc(a.Symbols, func(s code.Symbol) bool { return strings.HasSuffix(s.Name, suffix) })
	}
	expect(t, named(":graal") && !named(":c2"), "methods: %v", a.Symbols)
	r := compare(t, a, compiledCode(t, program.Arg()))
	expect(t, !r.Differs() && r.Same == len(a.Symbols), "it differs from itself: %+v", r.Functions)
}
