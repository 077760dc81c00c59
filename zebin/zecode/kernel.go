package zecode

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/iga"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/internal/zeinfo"
)

func kernelName(s *zebin.Section) string { return strings.TrimPrefix(s.Name, zebin.TextPrefix) }

func (p *program) addKernels() {
	for i := range p.sections {
		s := &p.sections[i]
		if !s.IsKernel() {
			continue
		}
		text, hashes := s.instructions()
		symbol := code.Symbol{Name: kernelName(s.Section), Address: s.Offset(), Size: uint64(len(text))}
		s.function = p.add(symbol, func(want code.Facets, f *code.Function) error {
			f.Reset(symbol.Name, p.arch)
			f.AddBlock("", 0, text)
			return p.loadKernel(i, hashes, want, f)
		})
	}
}

// hashMoves are the encodings of `(W) mov (16|M0) null<1>:ud`, up to its
// immediate. Newer compilers follow a kernel's last instruction with two or four
// of them, which do nothing and carry a hash of the whole program.
var hashMoves = []string{
	"\x01\x00\x80\x00\x04\x06\x00\x20\x00\x00\x00\x00", // Gen8 to Gen11
	"\x61\x00\x04\x80\x20\x42\x01\x00\x00\x00\x00\x00", // Xe-LP to Xe-HPG
	"\x61\x00\x10\x80\x20\x42\x01\x00\x00\x00\x00\x00", // Xe-HPC and later
}

const hashMoveSize, hashOffset = 16, 12

// instructions returns a kernel's code without the padding and the hash at its
// end. Subroutines come after the hash, which then stays; the offsets of its
// immediates are returned.
func (s *section) instructions() (text []byte, hashes []int) {
	end, run := 0, 0
	endRun := func(at int) {
		if run == 2 || run == 4 {
			for ; run > 0; run-- {
				hashes = append(hashes, at-run*hashMoveSize+hashOffset)
			}
		}
		run = 0
	}
	for at := 0; at < len(s.Data); {
		in := s.Data[at : at+iga.InstructionSize(s.Data[at:])]
		if len(in) == hashMoveSize && slices.Contains(hashMoves, string(in[:hashOffset])) && len(s.relocationsIn(uint64(at), hashMoveSize)) == 0 {
			run++
		} else {
			endRun(at)
		}
		if at += len(in); !isZero(in) {
			end = at
		}
	}
	endRun(len(s.Data))
	for n := len(hashes); n > 0 && hashes[n-1]-hashOffset+hashMoveSize == end; n-- {
		end, hashes = end-hashMoveSize, hashes[:n-1]
	}
	return s.Data[:end], hashes
}

func isZero(data []byte) bool {
	return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 })
}

func (p *program) loadKernel(index int, hashes []int, want code.Facets, f *code.Function) error {
	s := &p.sections[index]
	r := resolver{program: p, function: f, kernel: index}
	refs := r.refs(s, 0, f.Blocks[0].Bytes, f.Blocks[0].Refs)
	if len(refs) < len(s.relocations) {
		f.Unknown = cmp.Or(f.Unknown, "a relocation lies outside the kernel's code")
	}
	for _, at := range hashes {
		refs = append(refs, code.Ref{Offset: uint32(at), Width: 4, Kind: code.Patched, Target: code.Name("program hash")})
	}
	slices.SortFunc(refs, func(a, b code.Ref) int { return cmp.Compare(a.Offset, b.Offset) })
	f.Blocks[0].Refs = refs

	for _, e := range p.info.kernels[f.Name] {
		if err := r.describe(e, want); err != nil {
			return err
		}
	}
	for _, symbol := range s.symbols {
		switch symbol.Name {
		case s.Name: // debug information counts from it
		case f.Name:
			f.AddFact(code.ABI, "symbol", attributes(symbol), code.At(0, int64(symbol.Value)))
		default:
			f.AddFact(code.ABI, "symbol "+symbol.Name, attributes(symbol), code.At(0, int64(symbol.Value)))
		}
	}
	if want.Has(code.Vars) || want.Has(code.Boundaries) {
		facts, err := p.debug()
		if err != nil {
			f.AddFact(code.Boundaries, "unreadable", err.Error())
		}
		for _, fact := range facts[index] {
			f.AddFact(fact.Facet, fact.Name, fact.Value, fact.Targets...)
		}
	}
	return nil
}

// describe adds what an item of .ze_info says of the kernel.
func (r *resolver) describe(e entry, want code.Facets) error {
	f := r.function
	if e.key == "kernels" {
		if err := r.addHeadlines(e.node); err != nil {
			return err
		}
	}
	name := e.node.Get("name")
	for n := range e.node.Children() {
		switch {
		case n == name:
		case n.Key == "execution_env" && n.Value == "":
			r.describeEnvironment(n)
		case n.IsSequence():
			for item := range n.Children() {
				var sourceName *zeinfo.Node
				if n.Key == "args_info" { // a parameter's name is debug information
					sourceName = item.Get("name")
				}
				f.AddFact(code.ABI, n.Key, string(appendFlow(nil, item, sourceName)))
				if sourceName != nil && want.Has(code.Vars) {
					f.AddFact(code.Vars, "argument", sourceName.Text())
				}
				if item.Get("arg_type").Text() == constantBase {
					r.addConstantBuffers()
				}
			}
		default:
			addEntry(f, n.Key, n)
		}
	}
	return nil
}

func (r *resolver) addHeadlines(kernel *zeinfo.Node) error {
	resources, err := zeinfo.ResourcesOf(kernel, r.info.version)
	spill := strconv.Itoa(resources.Spill)
	if resources.SpillIsBound {
		spill = "<=" + spill
	}
	for _, headline := range [][2]string{
		{"grf", strconv.Itoa(resources.GRF)}, {"simd", strconv.Itoa(resources.SIMD)}, {"spill", spill}, {"slm", strconv.Itoa(resources.SLM)},
	} {
		r.function.AddFact(code.ABI, headline[0], headline[1])
		r.function.Facts[len(r.function.Facts)-1].Headline = true
	}
	return err
}

func (r *resolver) describeEnvironment(env *zeinfo.Node) {
	headlines := []*zeinfo.Node{env.Get("grf_count"), env.Get("simd_size"), env.Get("spill_size"), env.Get("slm_size")}
	byKey := func(a, b *zeinfo.Node) int { return cmp.Compare(a.Key, b.Key) }
	for _, n := range slices.SortedStableFunc(env.Children(), byKey) {
		if slices.Contains(headlines, n) {
			continue
		}
		if zeinfo.IsCodeOffset(n.Key) {
			if offset, err := n.Int(); err == nil {
				r.function.AddFact(code.ABI, n.Key, "", code.At(0, int64(offset)))
				continue
			}
		}
		addEntry(r.function, n.Key, n)
	}
}
