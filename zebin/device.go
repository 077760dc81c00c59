package zebin

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

// A Device is a GPU, or a family of them.
type Device struct {
	// Name is the one that `ocloc compile -device` takes. It is empty if the
	// device is not known.
	Name string

	// Version is the hardware's, such as "12.55.8", where that is known.
	Version string

	// Platform is the instruction set, as iga64's -p takes it.
	Platform string
}

// A product is a row of the device table.
type product struct {
	names        string // the first is shown
	family       uint32 // PRODUCT_FAMILY, on the row that stands for the whole family
	major, minor uint32
	platform     string
}

// products has its numbers from platforms.h of Intel's compute runtime, and from
// igfxfmid.h.
var products = []product{
	{"bdw gen8", 16, 8, 0, "8"},
	{"skl gen9", 18, 9, 0, "9"},
	{"kbl", 19, 9, 1, "9"},
	{"cfl", 20, 9, 2, "9"},
	{"apl bxt", 22, 9, 3, "9"},
	{"glk", 23, 9, 4, "9"},
	{"whl", 0, 9, 5, "9"},
	{"aml", 0, 9, 6, "9"},
	{"cml", 0, 9, 7, "9"},
	{"icllp icl gen11", 26, 11, 0, "11"},
	{"lkf", 27, 11, 1, "11"},
	{"ehl jsl", 28, 11, 2, "11"},
	{"tgllp tgl gen12lp xe-lp", 29, 12, 0, "12p1"},
	{"rkl", 30, 12, 1, "12p1"},
	{"adl-s rpl-s", 31, 12, 2, "12p1"},
	{"adl-p rpl-p", 32, 12, 3, "12p1"},
	{"adl-n", 33, 12, 4, "12p1"},
	{"dg1", 1210, 12, 10, "12p1"},
	{"xe-hp-sdv xe-hp", 1250, 12, 50, "12p5"},
	{"dg2 xe-hpg", 1270, 0, 0, "12p71"},
	{"acm-g10 dg2-g10 ats-m150", 0, 12, 55, "12p71"},
	{"acm-g11 dg2-g11 ats-m75", 0, 12, 56, "12p71"},
	{"acm-g12 dg2-g12", 0, 12, 57, "12p71"},
	{"pvc pvc-sdv pvc-xl pvc-xt xe-hpc", 1271, 12, 60, "12p72"},
	{"pvc-vg pvc-xt-c0-vg xe-hpc-vg", 0, 12, 61, "12p72"},
	{"mtl xe-lpg", 1272, 0, 0, "12p71"},
	{"mtl-u mtl-s mtl-m arl-u arl-s", 0, 12, 70, "12p71"},
	{"mtl-h mtl-p", 0, 12, 71, "12p71"},
	{"arl-h xe-lpgplus", 1273, 12, 74, "12p71"},
	{"bmg xe2-hpg xe2", 1274, 0, 0, "2"},
	{"bmg-g21", 0, 20, 1, "2"},
	{"bmg-g31", 0, 20, 2, "2"},
	{"lnl-m lnl xe2-lpg", 1275, 20, 4, "2"},
	{"ptl xe3-lpg xe3", 1300, 0, 0, "3"},
	{"ptl-h", 0, 30, 0, "3"},
	{"ptl-u", 0, 30, 1, "3"},
	{"wcl", 0, 30, 3, "3"},
	{"nvl-s nvl-hx nvl-ul", 1340, 30, 4, "3"},
	{"nvl-u nvl-h", 0, 30, 5, "3"},
	{"nvl-p xe3p-lpg xe3p", 1360, 35, 10, "3pxpc"},
	{"cri xe3p-xpc", 1380, 35, 11, "3pxpc"},
}

// coreFamilies stand in for a file that gives only its GFXCORE_FAMILY.
var coreFamilies = []product{
	{names: "gen8", family: 11, platform: "8"},
	{names: "gen9", family: 12, platform: "9"},
	{names: "gen11", family: 15, platform: "11"},
	{names: "gen11", family: 16, platform: "11"},
	{names: "gen12lp", family: 18, platform: "12p1"},
	{names: "xe-hp", family: 0xc05, platform: "12p5"},
	{names: "xe-hpg", family: 0xc07, platform: "12p71"},
	{names: "xe-hpc", family: 0xc08, platform: "12p72"},
	{names: "xe2", family: 0xc09, platform: "2"},
	{names: "xe3", family: 0x1e00, platform: "3"},
	{names: "xe3p", family: 0x2300, platform: "3pxpc"},
}

func findDevice(table []product, match func(product) bool) Device {
	i := slices.IndexFunc(table, match)
	if i < 0 {
		return Device{}
	}
	name, _, _ := strings.Cut(table[i].names, " ")
	return Device{Name: name, Platform: table[i].platform}
}

func deviceOfVersion(major, minor, revision uint32) Device {
	d := findDevice(products, func(p product) bool { return p.major != 0 && p.major == major && p.minor == minor })
	d.Version = fmt.Sprintf("%d.%d.%d", major, minor, revision)
	return d
}

// LookupDevice returns the device of a name that ocloc takes, such as "tgllp",
// "dg2-g12", "bmg-g21-a0", "12.55.8" or "0x56a0". The error lists the known names.
func LookupDevice(name string) (Device, error) {
	var d Device
	var major, minor, revision uint32
	if n, _ := fmt.Sscanf(name, "%d.%d.%d", &major, &minor, &revision); n == 3 {
		d = deviceOfVersion(major, minor, revision)
	} else {
		// ocloc takes any letter case, and "adls" or "adl_s" for "adl-s".
		plain := strings.NewReplacer("-", "", "_", "").Replace
		want := plain(withoutStepping(nameOfPCI(strings.ToLower(name))))
		d = findDevice(products, func(p product) bool { return slices.Contains(strings.Fields(plain(p.names)), want) })
	}
	if d.Name != "" {
		return d, nil
	}
	var known []string
	for _, p := range products {
		known = append(known, strings.Fields(p.names)...)
	}
	return Device{}, fmt.Errorf("unknown device %q: give a version such as 12.55.8, a PCI ID such as 0x56a0, or one of %s", name, strings.Join(known, ", "))
}

func withoutStepping(name string) string {
	for _, stepping := range []string{"-a0", "-a0p", "-a1", "-b0", "-b1", "-c0"} {
		if base, ok := strings.CutSuffix(name, stepping); ok {
			return base
		}
	}
	return name
}

// Device returns the device that the file was built for, from the most exact of
// its notes. The given device, which may be zero, is used where the notes name
// none or only its family.
func (f *File) Device(given Device) Device {
	var word [NoteProductConfig + 1]uint32
	notes, _ := f.Notes() // damaged notes name no device
	for _, n := range notes {
		if int64(n.Type) < int64(len(word)) && len(n.Data) == 4 {
			word[n.Type] = binary.LittleEndian.Uint32(n.Data)
		}
	}
	if f.Machine != Machine && notes == nil {
		// Before the notes, e_machine held a family, and this flag said which kind.
		const machineIsCoreFamily = 1 << 15
		if f.Flags&machineIsCoreFamily != 0 {
			word[NoteCoreFamily] = uint32(f.Machine)
		} else {
			word[NoteProductFamily] = uint32(f.Machine)
		}
	}

	var exact Device
	if config := word[NoteProductConfig]; config != 0 {
		if exact = deviceOfVersion(config>>22, config>>14&0xff, config&0x3f); exact.Name != "" {
			return exact
		}
	}
	family := func(table []product, n uint32) Device {
		return findDevice(table, func(p product) bool { return n != 0 && p.family == n })
	}
	d := cmp.Or(family(products, word[NoteProductFamily]), family(coreFamilies, word[NoteCoreFamily]))
	if d.Name == "" || d.Platform == given.Platform {
		d = given
	}
	d.Version = cmp.Or(exact.Version, d.Version)
	return d
}
