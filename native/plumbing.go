package native

import (
	"strings"

	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/world"
)

// machinery is the C library, the loader and the languages' support libraries. The functions are for programs that link them statically.
var machinery = world.Machinery{
	Runtime:   "native",
	Libraries: []string{"libc.so", "libc-2.", "libpthread", "libdl.so", "librt.so", "ld-linux", "ld-musl", "ld-2.", "[vdso]", "libstdc++", "libc++", "libgcc_s", "libstd-"},
	Functions: []string{
		"__libc_", "__GI_", "__pthread_", "___pthread_", "pthread_", "__futex_", "futex_wait", "__lll_", "lll_", "start_thread", "__clone", "clone3",
		"__gthread_", "__cxa_", "__rust", "rust_begin_unwind", "rust_panic",
	},
}

func isPlumbing(f *stack.Frame) bool {
	return f.Runtime == "native" && (machinery.Has(f) || f.Function == "_start" || isStandardLibrary(f))
}

// isStandardLibrary knows the parts of C++'s and Rust's libraries that are compiled into a program.
func isStandardLibrary(f *stack.Frame) bool {
	if f.File != "" {
		return strings.HasPrefix(f.File, "/rustc/") || strings.HasPrefix(f.File, "library/") && strings.HasSuffix(f.File, ".rs") || strings.Contains(f.File, "/c++/") && strings.Contains(f.File, "/include/")
	}
	namespace, _, _ := strings.Cut(strings.TrimPrefix(withoutReturnType(f.Function), "<"), "::")
	return len(namespace) < len(f.Function) && (namespace == "std" || namespace == "__gnu_cxx" || namespace == "core" || namespace == "alloc")
}

// withoutReturnType skips what the name of a C++ template starts with: "void std::sort<int*>(…)" is std's, and "std::string load<int>()" is not.
func withoutReturnType(name string) string {
	start, depth := 0, 0
	for i, c := range []byte(name) {
		switch {
		case c == '<':
			depth++
		case c == '>':
			depth--
		case c == ' ' && depth == 0:
			start = i + 1
		case c == '(' && depth == 0:
			return name[start:]
		}
	}
	return name[start:]
}
