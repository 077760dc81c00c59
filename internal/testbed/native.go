package testbed

// NativeTarget builds target.cc, whose stacks are known in advance, optimised and without frame pointers.
func NativeTarget(t T, compiler string, flags ...string) string {
	t.Helper()
	args := []string{"-O2", "-g", "-fomit-frame-pointer", "-pthread", Workload(t, "native", "target.cc")}
	return Compile(t, compiler, "target", append(args, flags...)...)
}
