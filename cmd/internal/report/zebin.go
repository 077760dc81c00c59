package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/sonde-tools/sonde/zebin"
)

// A ZebinInfo describes one zebin.
type ZebinInfo struct {
	File    string
	Device  zebin.Device
	Kernels []zebin.Kernel
}

type zebinJSON struct {
	Schema  int               `json:"schema,omitempty"`
	File    string            `json:"file,omitempty"`
	Device  string            `json:"device"`
	Version string            `json:"device_version,omitempty"`
	Kernels []zebinKernelJSON `json:"kernels"`
}

type zebinKernelJSON struct {
	Name         string              `json:"name"`
	SIMD         int                 `json:"simd"`
	GRF          int                 `json:"grf"`
	SLM          int                 `json:"slm_bytes"`
	Spill        int                 `json:"spill_bytes"`
	SpillIsBound bool                `json:"spill_is_bound,omitempty"`
	Size         int                 `json:"size"`
	Arguments    []zebinArgumentJSON `json:"arguments"`
}

type zebinArgumentJSON struct {
	Index        int    `json:"index"`
	Name         string `json:"name,omitempty"`
	Type         string `json:"type,omitempty"`
	AddressSpace string `json:"address_space,omitempty"`
}

const unknownDevice = "unknown"

func (z *ZebinInfo) json() zebinJSON {
	out := zebinJSON{Device: cmp.Or(z.Device.Name, unknownDevice), Version: z.Device.Version, Kernels: []zebinKernelJSON{}}
	for _, k := range z.Kernels {
		arguments := make([]zebinArgumentJSON, len(k.Arguments))
		for i, a := range k.Arguments {
			arguments[i] = zebinArgumentJSON(a)
		}
		out.Kernels = append(out.Kernels, zebinKernelJSON{k.Name, k.SIMD, k.GRF, k.SLM, k.Spill, k.SpillIsBound, k.Size, arguments})
	}
	return out
}

// ZebinJSON writes the document for one zebin.
func ZebinJSON(w io.Writer, info ZebinInfo) error {
	document := info.json()
	document.Schema = Schema
	return JSON(w, document)
}

// ZebinsJSON writes the document for several, or for a directory or fat binary.
func ZebinsJSON(w io.Writer, infos []ZebinInfo) error {
	files := make([]zebinJSON, len(infos))
	for i := range infos {
		files[i] = infos[i].json()
		files[i].File = infos[i].File
	}
	return JSON(w, struct {
		Schema int         `json:"schema"`
		Files  []zebinJSON `json:"files"`
	}{Schema, files})
}

// ZebinText writes a table of kernels for each zebin.
func ZebinText(w io.Writer, infos []ZebinInfo, style Style) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i, info := range infos {
		if i > 0 {
			fmt.Fprintln(table)
		}
		device := cmp.Or(info.Device.Name, "an "+unknownDevice+" device")
		if info.Device.Version != "" {
			device += " (" + info.Device.Version + ")"
		}
		fmt.Fprintf(table, "%s: %s for %s\n", style.bold(Safe(info.File)), Plural(len(info.Kernels), "kernel"), device)
		if len(info.Kernels) > 0 {
			fmt.Fprintln(table, "  SIMD\tGRF\tSLM\tSPILL\tSIZE\tKERNEL")
		}
		for _, k := range info.Kernels {
			bound := ""
			if k.SpillIsBound {
				bound = "<="
			}
			fmt.Fprintf(table, "  %d\t%d\t%d\t%s%d\t%d\t%s\n", k.SIMD, k.GRF, k.SLM, bound, k.Spill, k.Size, Safe(kernelSignature(k)))
		}
	}
	return table.Flush()
}

func kernelSignature(k zebin.Kernel) string {
	arguments := make([]string, len(k.Arguments))
	for i, a := range k.Arguments {
		name := cmp.Or(a.Name, fmt.Sprintf("arg%d", a.Index))
		arguments[i] = strings.Join(strings.Fields(a.AddressSpace+" "+a.Type+" "+name), " ")
	}
	return k.Name + "(" + strings.Join(arguments, ", ") + ")"
}
