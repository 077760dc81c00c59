package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/world"
)

// usage is the error for arguments that make no sense.
func usage(cmd *cobra.Command, problem string) error {
	return advice.Errorf("%s; see '%s --help'", problem, cmd.CommandPath())
}

// explainUsage makes wrong arguments trouble in every command, with a pointer to its help.
func explainUsage(cmd *cobra.Command) {
	isGroup := !cmd.Runnable()
	if isGroup {
		cmd.Args = cobra.NoArgs
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			switch err := check(cmd, args); {
			case err == nil:
				return nil
			case isGroup:
				return usage(cmd, err.Error())
			}
			return usage(cmd, "usage: "+strings.TrimSuffix(cmd.UseLine(), " [flags]"))
		}
	}
	for _, sub := range cmd.Commands() {
		explainUsage(sub)
	}
}

// spellings say how each option that the library's messages name is written here.
func spellings() map[advice.Option]string {
	return map[advice.Option]string{
		advice.DebugDirs:   "--debug-dir",
		advice.Exe:         "--exe",
		advice.Sysroot:     "--sysroot",
		advice.Tree:        "--tree",
		advice.Repeat:      "--repeat",
		advice.MaxPause:    "--max-pause",
		advice.Pause:       "--pause",
		advice.Only:        "--only",
		advice.Ignore:      "--ignore",
		advice.Rate:        "--rate",
		advice.PauseMethod: "--method pause",
		advice.Clean:       "'sonde trace PID --clean'",
		advice.PDB:         "--pdb",
		advice.Device:      "--device",
		advice.Force:       "--force",
		advice.KeepOffsets: "--keep-offsets",
	}
}

// advise makes sure that trouble says what to do next. An error that does not
// say so itself gets the advice for its kind.
func advise(cmd *cobra.Command, err error) error {
	if bare, ok := err.(*fs.PathError); ok { //nolint:errorlint // one that is wrapped has its context already
		err = fmt.Errorf("cannot open %s: %w", bare.Path, bare.Err)
	}
	var next string
	switch {
	case errors.Is(err, advice.ErrAdvised), errors.Is(err, world.ErrNotCode):
		return err
	case errors.Is(err, fs.ErrNotExist):
		next = "check the path"
	case errors.Is(err, fs.ErrPermission):
		next = "check its permissions, or run sonde as a user who has them"
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EFBIG), errors.Is(err, syscall.EDQUOT):
		next = "make room, or write elsewhere"
	case errors.Is(err, advice.ErrDamaged):
		next = "copy or build the file again"
	default:
		return usage(cmd, err.Error())
	}
	return advice.Errorf("%w; %s", err, next)
}
