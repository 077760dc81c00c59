package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sonde-tools/sonde/dotnet"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func init() { register("dotnet", benchDotnet) }

func benchDotnet(b *bench) {
	sdk, d := testbed.DotnetSDK(b)
	oracle := testbed.CecilOracle(b)
	floor := d.Program(b, filepath.Join(b.TempDir(), "SrmFloor.dll"), testbed.Workload(b, "dotnet", "SrmFloor.cs"))
	peer := func(name string, exit int, goal float64, assembly string, args ...string) runner {
		return runner{name: name, argv: d.Command(assembly, args...).Args, exit: exit, goal: goal}
	}
	exiting := func(exit int, r runner) runner {
		r.exit = exit
		return r
	}

	// Cecil reports the forwarders that nothing uses, so it always exits 1.
	checkFramework := peer("Cecil", 1, 10, oracle, "check", d.Framework)
	b.compare("`dotnet check`, the framework", b.self("dotnet", "check", d.Framework),
		checkFramework, peer("System.Reflection.Metadata, only reading", 0, 1, floor, d.Framework))
	b.compare("`dotnet.Check`, the framework", runner{call: func() {
		if _, err := dotnet.Check([]string{d.Framework}, dotnet.Environment{}); err != nil {
			b.Fatalf("%v", err)
		}
	}}, checkFramework)
	b.compare("`dotnet check`, the SDK", exiting(1, b.self("dotnet", "check", sdk)),
		peer("Cecil", 1, 10, oracle, "check", sdk, "--search", d.Framework), peer("System.Reflection.Metadata, only reading", 0, 1, floor, sdk))

	for _, methods := range []int{10, 50000} {
		var source strings.Builder
		for i := range methods {
			fmt.Fprintf(&source, "partial class C%d { static int M%d(int n) { return n * %[2]d; } }\n", i/100, i)
		}
		library := d.Library(b, filepath.Join(b.TempDir(), "Lines.dll"), testbed.Write(b, b.TempDir(), "Lines.cs", source.String()))
		b.compare(fmt.Sprintf("`dotnet line`, %d methods", methods), b.self("dotnet", "line", library, "0x06000005", "0"),
			peer("Cecil, listing the lines", 0, 10, oracle, "lines", library))
	}

	older := testbed.NeedDotnet(b, d.Major-1)
	both := runner{name: "Cecil, checking both", exit: 1, goal: 1, argv: []string{
		"sh", "-c", `"$0" "$1" check "$2"; "$0" "$1" check "$3"`, checkFramework.argv[0], oracle, older.Framework, d.Framework,
	}}
	job := fmt.Sprintf("`diff --stat`, the .NET %d and %d frameworks", older.Major, d.Major)
	b.compare(job, exiting(1, b.self("diff", "--stat", older.Framework, d.Framework)), both)
}
