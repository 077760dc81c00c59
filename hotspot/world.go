package hotspot

import (
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/wiring/pinned"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/world"
)

// World is the HotSpot JVM: its Java frames, threads and locks, its heap, and its compiled code.
var World = world.World{
	Name:   "jvm",
	Detect: loaded,
	Version: func(target *process.Target) string {
		jvm, err := Open(target)
		if err != nil {
			return ""
		}
		return jvm.Version()
	},
	Runtime:  func(target *process.Target, _ *world.Options) stack.Runtime { return newRuntime(target) },
	Plumbing: isPlumbing,
	Heap:     readHeap,
	JIT: func(target *process.Target) (*code.Source, error) {
		jvm, err := Open(target)
		if err != nil {
			return nil, err
		}
		return jvm.Code()
	},

	KnowsByAddress: pinned.HotSpot,
}

// machinery is the VM, its launcher and its class library.
var machinery = world.Machinery{
	Runtime:   "jvm",
	Libraries: []string{"libjvm.so", "libjli.so", "libjava.so", "libnio.so", "libnet.so", "libzip.so"},
	Functions: []string{"java.", "jdk.", "sun.", "javax."},
}

func isPlumbing(f *stack.Frame) bool {
	if f.Runtime == "jvm" {
		return f.Tier == "stub" || machinery.Has(f) || strings.Contains(f.Function, "$$Lambda")
	}
	return machinery.Has(f) || f.Module != nil && strings.HasSuffix(f.Module.Path, "/bin/java")
}
