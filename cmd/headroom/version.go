package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/celery-headroom/headroom/cmd/headroom/internal/exit"
	"github.com/celery-headroom/headroom/protocol/spill"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  headroom version --json",
		Args:    arguments(0, 0, "no arguments"),
		RunE:    func(*cobra.Command, []string) error { return a.showVersion() },
	}
}

func (a *app) showVersion() error {
	version := "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(build.Main.Version, version)
	}
	platform := runtime.GOOS + "/" + runtime.GOARCH
	return a.show(exit.OK, map[string]any{"version": version, "go": runtime.Version(), "platform": platform, "spill_format": spill.Version},
		fmt.Sprintf("headroom %s (%s, %s, spill format %d)\n", version, runtime.Version(), platform, spill.Version))
}
