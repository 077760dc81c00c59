package dump

import (
	"errors"
	"slices"
	"strconv"

	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/internal/zeinfo"
)

// packZeInfo checks the metadata if anything that it describes has changed, and
// moves the code offsets in it.
func (p *packer) packZeInfo() {
	kernels := make(map[string]*part)
	mayBeStale := slices.Contains(p.newIndexes[1:], 0) // a section was removed
	for _, part := range p.parts {
		if part.section.IsKernel() {
			kernels[part.section.Name] = part
			mayBeStale = mayBeStale || part.edited
		}
	}
	for _, part := range p.parts {
		if part.section.Type != zebin.SectionZeInfo || part.file == "" {
			continue
		}
		text, moved := part.data, false
		if part.edited || mayBeStale {
			p.checkZeInfo(part.file, part.info, part.infoErr, kernels)
			text, moved = p.moveStarts(part.file, text, part.info, kernels)
		}
		if part.edited || moved || part.omitted {
			part.section.Data = appendCanonical(nil, text)
		}
	}
}

func (p *packer) checkZeInfo(file string, root *zeinfo.Node, err error, kernels map[string]*part) {
	for _, err := range append(zeinfo.Check(root), err) {
		if e, ok := errors.AsType[*zeinfo.Error](err); ok {
			p.problem(file, e.Line, "%s", e.Message)
		}
	}
	if err == nil && len(kernels) > 0 && root.Get("kernels") == nil {
		p.problem(file, 0, `it has no "kernels"`)
	}
	for n := range root.Get("kernels").Children() {
		if name := n.Get("name").Text(); kernels[zebin.TextPrefix+name] == nil && kernels[".text"] == nil {
			p.problem(file, n.Line, "the kernel %q has no section in %s", name, sectionsFile)
		}
	}
}

// moveStarts rewrites the offsets at which a thread may start in an edited kernel.
func (p *packer) moveStarts(file string, text []byte, root *zeinfo.Node, kernels map[string]*part) (out []byte, moved bool) {
	unpacked := make(map[start]bool)
	if p.manifest != nil {
		for _, s := range p.manifest.Starts {
			unpacked[s] = true
		}
	}
	copied := 0
	for name, n := range zeinfo.CodeOffsets(root) {
		kernel := kernels[zebin.TextPrefix+name]
		offset, err := n.Int()
		if err != nil || kernel == nil || kernel.follower == nil || p.KeepOffsets || p.manifest != nil && !unpacked[start{kernel.origin, n.Key, offset}] {
			continue
		}
		at, err := kernel.follower.place(uint64(offset))
		switch {
		case err != nil:
			p.problem(file, n.Line, "cannot move %s: %v", n.Key, err)
		case offset%kernelAlignment == 0 && at%kernelAlignment != 0:
			p.problem(file, n.Line, "cannot move %s from %d to %d, as a thread can start only at a multiple of %d; add %d bytes of nop before it in %s",
				n.Key, offset, at, kernelAlignment, -at%kernelAlignment, kernel.file)
		case at != uint64(offset):
			out = strconv.AppendUint(append(out, text[copied:n.At]...), at, 10)
			copied, moved = n.At+len(n.Value), true
		}
	}
	if !moved {
		return text, false
	}
	return append(out, text[copied:]...), true
}
