package testbed

import "path/filepath"

// StartLeak runs Leak.java, whose owners are known, with so many sessions.
func (j JDK) StartLeak(sessions string, options ...string) *Program {
	j.t.Helper()
	classes := j.t.TempDir()
	j.Run("javac", "-g", "-d", classes, Workload(j.t, "heap", "Leak.java"))
	return j.Start(classes, append(append([]string{"-Xmx256m"}, options...), "Leak", sessions)...)
}

// DumpHeap has a JVM write its heap, garbage included, and returns the file's path.
func (j JDK) DumpHeap(p *Program) string {
	j.t.Helper()
	path := filepath.Join(j.t.TempDir(), "heap.hprof")
	j.Run("jcmd", p.Arg(), "GC.heap_dump", "-all", path)
	return path
}
