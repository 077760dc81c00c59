package zebin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/zebin/internal/zeinfo"
)

// A Kernel is what .ze_info says of an entry point.
type Kernel struct {
	Name string
	SIMD int // work-items to a hardware thread
	GRF  int // general registers

	// SLM is the shared local memory that the kernel declares, in bytes. Local
	// memory passed as an argument comes on top.
	SLM int

	// Spill is the bytes of each thread's spilled registers. Before .ze_info 1.39
	// the file gives only the scratch space set aside for them, which is rounded
	// up and may hold a call stack too; SpillIsBound is then set.
	Spill        int
	SpillIsBound bool

	// Size is that of the kernel's section, which ends in padding.
	Size int

	Arguments []Argument
}

// An Argument is one that the host passes to a kernel.
type Argument struct {
	Index int

	// Name and Type are as in the source, if the compiler recorded them.
	Name, Type string

	// AddressSpace is "global", "local", "constant", "image" or "sampler", and
	// empty for an argument passed by value.
	AddressSpace string
}

// Kernels returns the kernels in the order of .ze_info. To change what that
// says, assign to the Data of the [SectionZeInfo] section.
func (f *File) Kernels() ([]Kernel, error) {
	s := f.SectionOfType(SectionZeInfo)
	if s == nil && !slices.ContainsFunc(f.Sections, (*Section).IsKernel) {
		return nil, nil // the compiler writes none for a program without kernels
	}
	if s == nil {
		return nil, advice.Damagedf("damaged zebin: it has no .ze_info section")
	}
	root, err := zeinfo.Parse(string(s.Data))
	if err != nil {
		return nil, fmt.Errorf(".ze_info: %w", err)
	}
	sizes := make(map[string]int)
	for _, s := range slices.Backward(f.Sections) {
		if s.IsKernel() {
			sizes[strings.TrimPrefix(s.Name, TextPrefix)] = len(s.Data)
		}
	}
	sourceInfo := zeinfo.ByName(root.Get("kernels_misc_info"))
	version := root.Get("version")
	var kernels []Kernel
	for n := range root.Get("kernels").Children() {
		k := Kernel{Name: n.Get("name").Text()}
		resources, err := zeinfo.ResourcesOf(n, version)
		if err == nil {
			k.Arguments, err = arguments(n, sourceInfo[k.Name])
		}
		if err != nil {
			return nil, fmt.Errorf(".ze_info: %w", err)
		}
		delete(sourceInfo, k.Name)
		k.SIMD, k.GRF, k.SLM, k.Size = resources.SIMD, resources.GRF, resources.SLM, sizes[k.Name]
		k.Spill, k.SpillIsBound = resources.Spill, resources.SpillIsBound
		kernels = append(kernels, k)
	}
	return kernels, nil
}

// arguments joins the payload, which leaves out arguments that the kernel does
// not use and splits structures, with what is recorded of the source.
func arguments(kernel, sourceInfo *zeinfo.Node) ([]Argument, error) {
	byIndex := make(map[int]Argument)
	for n := range kernel.Get("payload_arguments").Children() {
		if kind := n.Get("arg_type").Text(); kind != "arg_bypointer" && kind != "arg_byvalue" {
			continue
		}
		index, err := n.Get("arg_index").Int()
		if err != nil {
			return nil, err
		}
		byIndex[index] = Argument{Index: index, AddressSpace: n.Get("addrspace").Text()}
	}
	for n := range sourceInfo.Get("args_info").Children() {
		index, err := n.Get("index").Int()
		if err != nil {
			return nil, err
		}
		a := byIndex[index]
		a.Index, a.Name = index, n.Get("name").Text()
		a.Type, _, _ = strings.Cut(n.Get("type_name").Text(), ";") // its size follows
		if space := strings.TrimPrefix(n.Get("address_qualifier").Text(), "__"); space != "private" {
			a.AddressSpace = cmp.Or(a.AddressSpace, space)
		}
		byIndex[index] = a
	}
	return slices.SortedFunc(maps.Values(byIndex), func(a, b Argument) int { return cmp.Compare(a.Index, b.Index) }), nil
}
