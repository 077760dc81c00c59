package iga

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Family is the Arch of all Intel GPU code. A slash and a variant may follow.
const Family = "intel-gpu"

// variants name iga64's platforms in an Arch. Snapshots store these names.
var variants = [...]struct{ platform, name string }{
	{"8", "gen8"}, {"9", "gen9"}, {"11", "gen11"},
	{"12p1", "xe-lp"}, {"12p5", "xe-hp"}, {"12p71", "xe-hpg"}, {"12p72", "xe-hpc"},
	{"2", "xe2"}, {"3", "xe3"}, {"3pxpc", "xe3p"},
}

// Arch returns that of a platform, which may be unknown.
func Arch(platform string) string {
	for _, v := range variants {
		if v.platform == platform {
			return Family + "/" + v.name
		}
	}
	return Family
}

// Listing returns the text of each instruction by its offset. It runs the iga64 that [Find] gives for path.
func Listing(path, arch string, code []byte) (map[int]string, error) {
	if len(code) == 0 {
		return nil, nil
	}
	tool, err := Find(path)
	if err != nil {
		return nil, err
	}
	for _, v := range variants {
		if arch == Family+"/"+v.name {
			r := tool.Disassemble(context.Background(), v.platform, [][]byte{code})[0]
			if r.Err != nil {
				return nil, r.Err
			}
			return splitListing(string(r.Output), Offsets(code))
		}
	}
	return nil, errors.New("the file names no device that sonde knows")
}

// splitListing returns iga64's lines by offset. Its labels are named for their
// offsets, which one new instruction would change throughout, so those that are
// used are numbered instead.
func splitListing(listing string, offsets []int) (map[int]string, error) {
	var instructions [][]string
	used := make(map[string]bool)
	for line := range strings.Lines(listing) {
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "//") || strings.HasSuffix(words[0], ":") {
			continue
		}
		instructions = append(instructions, words)
		for _, word := range words {
			if word[0] == 'L' {
				used[word] = true
			}
		}
	}
	if len(instructions) != len(offsets)-1 {
		return nil, fmt.Errorf("iga64 printed %d lines for %d instructions", len(instructions), len(offsets)-1)
	}
	labels := make(map[string]string)
	for _, offset := range offsets {
		if label := "L" + strconv.Itoa(offset); used[label] {
			labels[label] = "L" + strconv.Itoa(len(labels)+1)
		}
	}
	lines := make(map[int]string, len(instructions))
	for i, words := range instructions {
		for j, word := range words {
			if label, ok := labels[word]; ok {
				words[j] = label
			}
		}
		if label, ok := labels["L"+strconv.Itoa(offsets[i])]; ok {
			words[0] = label + ": " + words[0]
		}
		lines[offsets[i]] = strings.Join(words, " ")
	}
	return lines, nil
}
