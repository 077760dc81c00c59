package dump

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/isa/iga"
	"github.com/sonde-tools/sonde/zebin"
)

// kernelAlignment is the unit to which the compiler pads a kernel, and the
// prologue that a thread may skip.
const kernelAlignment = 64

// packKernels gives each edited kernel its code and a follower.
func (p *packer) packKernels(ctx context.Context) {
	var texts []*part
	for _, part := range p.parts {
		switch {
		case !part.section.IsKernel() || !part.edited:
		case part.file == part.name:
			p.setCode(part, part.data, nil)
		default:
			texts = append(texts, part)
		}
	}
	if len(texts) > 0 {
		p.assemble(ctx, texts)
	}

	if !slices.ContainsFunc(p.parts, isDebugInfo) {
		return
	}
	for _, part := range p.parts {
		if part.follower != nil && part.origin != 0 && !slices.Equal(withoutPadding(part.old), withoutPadding(part.section.Data)) {
			p.warn("instructions have moved in %s, but the line and variable tables of the debug information still describe the old code", part.file)
		}
	}
}

func isDebugInfo(p *part) bool {
	return strings.HasPrefix(p.name, ".debug_") || p.section.Type == zebin.SectionGTPinInfo
}

func (p *packer) findAssembler() (iga.Tool, zebin.Device, error) {
	given := p.Device
	if given.Name == "" && p.manifest != nil && p.manifest.Device != "" {
		given, _ = zebin.LookupDevice(p.manifest.Device) // the notes may do without it
	}
	device := p.file.Device(given)
	p.warnings = append(p.warnings, deviceWarning(device, p.Device)...)
	tool, err := iga.Find(p.Assembler)
	if err == nil && device.Platform == "" {
		err = errNoDevice()
	}
	return tool, device, err
}

func (p *packer) assemble(ctx context.Context, parts []*part) {
	tool, device, err := p.findAssembler()
	texts, outlines, counts := make([][]byte, len(parts)), make([]outline, len(parts)), make([]int, len(parts))
	for i, part := range parts {
		if err != nil {
			p.problem(part.file, 0, "cannot assemble it: %v", err)
		}
		texts[i] = append(bytes.ReplaceAll(decode(part.data), []byte("\r"), nil), '\n')
		outlines[i] = scanText(texts[i])
		counts[i] = outlines[i].instructions
	}
	if err != nil {
		return
	}

	for i, r := range tool.Assemble(ctx, device.Platform, texts, counts) {
		part := parts[i]
		syntax, _ := errors.AsType[iga.SyntaxErrors](r.Err)
		for _, e := range syntax {
			p.problem(part.file, e.Line, "%s", e.Message)
		}
		switch got := len(iga.Offsets(r.Output)) - 1; {
		case syntax != nil:
		case r.Err != nil:
			p.problem(part.file, 0, "%v", r.Err)
		case got != counts[i]:
			p.problem(part.file, 0, "it seems to have %d instructions, but assembles to %d; write one to a line", counts[i], got)
		case got == 0 && len(part.old) > 0:
			p.problem(part.file, 0, "it has no instructions; for an empty kernel, put an empty %s in its place", part.name)
		default:
			p.setCode(part, r.Output, &outlines[i])
		}
	}
}

// setCode gives a kernel new code, which came from text if there is an outline.
func (p *packer) setCode(part *part, code []byte, text *outline) {
	part.offsets = iga.Offsets(code)
	if text != nil {
		// iga64 drops zeros at the end that are not a whole instruction.
		size := len(code) + -len(code)&(kernelAlignment-1)
		if dropped := len(part.old) - len(code); 0 <= dropped && dropped < 16 {
			size = len(part.old)
		}
		code = append(code, make([]byte, size-len(code))...)
	}
	part.section.Data = code
	switch {
	case part.origin != 0 && text != nil && text.marked:
		part.follower = &byMarks{*text, part.file, part.old, code, iga.Offsets(part.old), part.offsets}
	case part.origin != 0:
		part.follower = newByBytes(part.file, part.old, code)
	case text != nil:
		part.follower = newByLabels(part.file, *text, part.offsets)
	default:
		part.follower = unmoved{}
	}
}
