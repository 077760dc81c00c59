package testbed

import "path/filepath"

// StartLeak runs Leak.java, whose owners are known, with so many sessions.
func (j JDK) StartLeak(sessions string, options ...string) *Program {
	j.t.Helper()
	return j.Start(j.CompileHeap("Leak"), append(append([]string{"-Xmx256m"}, options...), "Leak", sessions)...)
}

// CompileHeap compiles one of the workloads for heaps, and returns the class path.
func (j JDK) CompileHeap(class string, options ...string) string {
	j.t.Helper()
	classes := j.t.TempDir()
	j.Run("javac", append(options, "-g", "-d", classes, Workload(j.t, "heap", class+".java"))...)
	return classes
}

// DumpHeap has a JVM write its heap, garbage included, and returns the file's path.
func (j JDK) DumpHeap(p *Program) string {
	j.t.Helper()
	path := filepath.Join(j.t.TempDir(), "heap.hprof")
	j.Run("jcmd", p.Arg(), "GC.heap_dump", "-all", path)
	return path
}

// VisualVM returns the command that prints what objects of an HPROF file retain, by VisualVM's library. See Retained.java.
func (j JDK) VisualVM() []string {
	j.t.Helper()
	library := filepath.Join(Toolchain(j.t, "visualvm"), "org-graalvm-visualvm-lib-jfluid-heap.jar")
	return []string{j.Tool("java"), "-cp", j.CompileHeap("Retained", "-cp", library) + ":" + library, "Retained"}
}
