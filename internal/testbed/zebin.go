package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

var compiledKernels sync.Map // by ocloc's arguments and the source

// Zebin compiles testdata/zebin/KERNEL.cl with ocloc, which needs no GPU. A list
// of devices gives a fat binary. Flags that start with -D, -g or -cl- are the
// OpenCL compiler's, and the rest are ocloc's. Do not change the result.
func Zebin(t T, kernel, device string, flags ...string) []byte {
	t.Helper()
	return CompileOpenCL(t, string(Read(t, Workload(t, "zebin", kernel+".cl"))), device, flags...)
}

// CompileOpenCL is [Zebin] for any source.
func CompileOpenCL(t T, source, device string, flags ...string) []byte {
	t.Helper()
	args := []string{"compile", "-q", "-file", "kernels.cl", "-device", device, "--format", "zebin", "-output_no_suffix"}
	options := "-cl-std=CL2.0"
	for _, flag := range flags {
		if strings.HasPrefix(flag, "-D") || flag == "-g" || strings.HasPrefix(flag, "-cl-") {
			options += " " + flag
		} else {
			args = append(args, flag)
		}
	}
	args = append(args, "-options", options)
	key := fmt.Sprint(args, source)
	if data, ok := compiledKernels.Load(key); ok {
		return data.([]byte)
	}

	cmd := exec.Command(Need(t, "ocloc"), args...)
	cmd.Dir = t.TempDir()
	Write(t, cmd.Dir, "kernels.cl", source)
	Output(t, cmd)
	// ocloc picks the file's name, and may leave other forms beside it.
	entries, _ := os.ReadDir(cmd.Dir)
	for _, entry := range entries {
		if !slices.Contains([]string{".cl", ".spv", ".dbg", ".gen"}, filepath.Ext(entry.Name())) {
			data := Read(t, filepath.Join(cmd.Dir, entry.Name()))
			compiledKernels.Store(key, data)
			return data
		}
	}
	t.Fatalf("%s wrote no binary", cmd)
	return nil
}

// ZebinBuilds lists builds as the arguments of [Zebin]: every kernel and every
// device once, or under SONDE_SOAK every kernel for every device.
func ZebinBuilds() [][]string {
	kernels := []string{"call", "reduce", "spill", "saxpy", "globals", "matmul"}
	builds := [][]string{{"globals", "tgllp", "-32"}, {"call", "tgllp", "-g"}}
	for i, device := range []string{"skl", "icllp", "tgllp", "dg1", "acm-g10", "pvc"} {
		for j, kernel := range kernels {
			if i == j || soaking() {
				builds = append(builds, []string{kernel, device})
			}
		}
	}
	if soaking() {
		builds = append(builds, []string{"saxpy", "tgllp", "-DGAIN=3.0f"}, []string{"matmul", "pvc", "-g"},
			[]string{"spill", "pvc", "-cl-intel-256-GRF-per-thread"}, []string{"saxpy", "skl", "-32"})
	}
	return builds
}

// StoredZebin returns one of the builds by a newer compiler in testdata/zebin/igc2.
func StoredZebin(t T, name string) []byte {
	t.Helper()
	return Read(t, Workload(t, "zebin", "igc2", name+".zebin"))
}

// OutsideZebins lists the files of the directory in $SONDE_ZEBINS, such as those
// that Intel's driver embeds. It is empty if that is not set.
func OutsideZebins() []string {
	dir := os.Getenv("SONDE_ZEBINS")
	if dir == "" {
		return nil
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "*")) // the pattern is valid
	return paths
}

// ManyKernels returns the source of n kernels, each with loops and a global.
func ManyKernels(n int) string {
	source := "global int calls;\n"
	for i := range n {
		source += fmt.Sprintf(`kernel void k%d(global float *y, global const float *x, int n) {
    int i = get_global_id(0);
    float sum = %[1]d;
    for (int j = 0; j < n; j++)
        sum += x[i * n + j] * native_exp(x[j] + %[1]d.5f);
    y[i] = sum / n;
    atomic_inc(&calls);
}
`, i)
	}
	return source
}
