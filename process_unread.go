package sonde

import (
	"path"
	"strings"

	"github.com/sonde-tools/sonde/process"
)

// warnOfUnreadRuntimes says so if a process has a runtime for which there is no world, since its stacks would seem whole.
func warnOfUnreadRuntimes(target *process.Target) {
	for _, m := range target.Modules() {
		if runtime := unreadRuntime(path.Base(m.Path)); runtime != "" {
			target.Warnf("this process runs %s, whose own frames sonde does not read: only native ones are shown", runtime)
		}
	}
}

// unreadRuntime knows a runtime by the name of its program or library, whatever the version: "libruby-3.1.so.3.1", "php-fpm8.2".
func unreadRuntime(file string) string {
	name, _, _ := strings.Cut(file, ".so")
	switch strings.TrimRight(strings.TrimPrefix(name, "lib"), "0123456789.-") {
	case "ruby":
		return "Ruby"
	case "php", "php-fpm", "php-cgi":
		return "PHP"
	case "beam", "beam.smp", "beam.jit":
		return "Erlang"
	case "luajit":
		return "LuaJIT"
	case "lua":
		return "Lua"
	case "perl":
		return "Perl"
	case "deno":
		return "Deno"
	case "bun":
		return "Bun"
	}
	return ""
}
