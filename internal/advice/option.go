package advice

// An Option is something that the caller can set or run, for an error, a warning
// or a note to name with %v. It prints as the library knows it, unless Spell says otherwise.
type Option string

// The options that messages name. Each has a spelling in cmd/internal/cli/advice.go.
const (
	DebugDirs   Option = "Options.DebugDirs"
	Exe         Option = "Options.Exe"
	Sysroot     Option = "Options.Sysroot"
	Tree        Option = "StackOptions.Tree"
	Repeat      Option = "StackOptions.Repeat"
	MaxPause    Option = "StackOptions.MaxPause"
	Pause       Option = "HeapOptions.Pause"
	Only        Option = "Options.Only"
	Ignore      Option = "Options.Ignore"
	Rate        Option = "Options.Rate"
	PauseMethod Option = "the pause method"
	Clean       Option = "probe.Clean"
	PDB         Option = "the pdb argument"
	Device      Option = "Options.Device"
	Force       Option = "Options.Force"
	KeepOffsets Option = "Options.KeepOffsets"
)

var spellings map[Option]string

// Spell says how the program's users write each option. Call it before anything else runs.
func Spell(names map[Option]string) { spellings = names }

func (o Option) String() string {
	if name, ok := spellings[o]; ok {
		return name
	}
	return string(o)
}
