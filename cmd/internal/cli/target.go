package cli

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/advice"
)

// debugFlags adds the flags that say where debug files are.
func debugFlags(cmd *cobra.Command, options *sonde.Options) *sonde.Options {
	flags := cmd.Flags()
	flags.StringArrayVar(&options.DebugDirs, "debug-dir", nil, "look in `DIR`, or in a debug package, for separate debug files")
	flags.VarPF(debuginfodFlag{&options.Debuginfod}, "debuginfod", "", "fetch debug files from these servers, or from $DEBUGINFOD_URLS").NoOptDefVal = debuginfodFromEnvironment
	cmd.PreRunE = func(*cobra.Command, []string) error {
		release, err := options.UnpackDebugPackages()
		if err == nil {
			cobra.OnFinalize(release)
		}
		return err
	}
	return options
}

// coreFlags adds the flags that say where a core's files are.
func coreFlags(cmd *cobra.Command, options *sonde.Options) *sonde.Options {
	cmd.Flags().StringVar(&options.Exe, "exe", "", "a core's executable `FILE`, if it has moved")
	cmd.Flags().StringVar(&options.Sysroot, "sysroot", "", "look under `DIR` for a core's files")
	return options
}

// targetFlags adds both.
func targetFlags(cmd *cobra.Command) *sonde.Options {
	return debugFlags(cmd, coreFlags(cmd, &sonde.Options{CacheDir: cacheDir()}))
}

// cacheDir is empty if nothing is to be kept from run to run.
func cacheDir() string {
	switch named := os.Getenv("SONDE_CACHE"); {
	case named == "off":
		return ""
	case named != "":
		return named
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "sonde", "frames")
}

// namesOnlyFlag is for the commands that name native frames.
func namesOnlyFlag(cmd *cobra.Command, options *sonde.Options) {
	cmd.Flags().BoolVar(&options.NamesOnly, "names-only", false, "read no DWARF: quicker, but C, C++ and Rust frames have no lines or inlined calls")
}

const debuginfodFromEnvironment = "$DEBUGINFOD_URLS"

type debuginfodFlag struct{ urls *[]string }

func (f debuginfodFlag) Type() string   { return "URLS" }
func (f debuginfodFlag) String() string { return strings.Join(*f.urls, " ") }

func (f debuginfodFlag) Set(urls string) error {
	if urls == debuginfodFromEnvironment {
		urls = os.Getenv("DEBUGINFOD_URLS")
	}
	if *f.urls = append(*f.urls, strings.Fields(urls)...); len(*f.urls) == 0 {
		return advice.Errorf("no server is named; set DEBUGINFOD_URLS, or write --debuginfod=URL")
	}
	return nil
}
