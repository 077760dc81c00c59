package zeinfo

import (
	"cmp"
	"iter"
	"strconv"
	"strings"
)

// ByName indexes the items of a sequence by their "name" entry.
func ByName(sequence *Node) map[string]*Node {
	items := make(map[string]*Node)
	for n := range sequence.Children() {
		if name := n.Get("name").Text(); items[name] == nil {
			items[name] = n
		}
	}
	return items
}

// Resources are the figures by which a kernel's speed is first judged.
type Resources struct {
	SIMD, GRF, SLM, Spill int
	SpillIsBound          bool // Spill is the size of the scratch space
}

// ResourcesOf reads an item of "kernels", given the document's "version".
func ResourcesOf(kernel, version *Node) (Resources, error) {
	var firstErr error
	number := func(n *Node) int {
		v, err := n.Int()
		firstErr = cmp.Or(firstErr, err)
		return v
	}
	env := kernel.Get("execution_env")
	r := Resources{
		SIMD:  number(env.Get("simd_size")),
		GRF:   number(env.Get("grf_count")),
		SLM:   number(env.Get("slm_size")),
		Spill: number(env.Get("spill_size")),
	}
	if r.Spill == 0 && !hasSpillSize(version.Text()) {
		for buffer := range kernel.Get("per_thread_memory_buffers").Children() {
			usage := buffer.Get("usage").Text()
			if buffer.Get("type").Text() == "scratch" && (usage == "spill_fill_space" || usage == "single_space") {
				r.Spill += number(buffer.Get("size"))
			}
		}
		r.SpillIsBound = r.Spill > 0
	}
	return r, firstErr
}

func hasSpillSize(version string) bool {
	major, minor, _ := strings.Cut(version, ".")
	n, _ := strconv.Atoi(minor)
	return major != "1" || n >= 39
}

// IsCodeOffset reports whether a key of execution_env gives a place in the
// kernel's code, at which the driver may start a thread.
func IsCodeOffset(key string) bool {
	return strings.HasPrefix(key, "offset_to_skip_") || key == "actual_kernel_start_offset"
}

// CodeOffsets yields each such entry of a document, with its kernel's name.
func CodeOffsets(root *Node) iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		for kernel := range root.Get("kernels").Children() {
			name := kernel.Get("name").Text()
			for n := range kernel.Get("execution_env").Children() {
				if IsCodeOffset(n.Key) && !yield(name, n) {
					return
				}
			}
		}
	}
}

// Check returns the faults in a document's kernels that a typo would cause: a
// figure that is no number, and a SIMD width that the hardware lacks.
func Check(root *Node) []error {
	var faults []error
	var walk func(*Node)
	walk = func(parent *Node) {
		for n := range parent.Children() {
			if isNumeric(n.Key) {
				if v, err := n.Int(); err != nil {
					faults = append(faults, err)
				} else if n.Key == "simd_size" && v != 1 && v != 8 && v != 16 && v != 32 {
					faults = append(faults, &Error{n.Line, "simd_size is " + n.Value + ", not 1, 8, 16 or 32"})
				}
			}
			walk(n)
		}
	}
	walk(root.Get("kernels"))
	return faults
}

func isNumeric(key string) bool {
	switch key {
	case "simd_size", "grf_count", "slm_size", "spill_size", "private_size", "barrier_count", "offset", "size", "arg_index", "bti_value":
		return true
	default:
		return IsCodeOffset(key)
	}
}
