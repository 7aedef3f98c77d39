// Command servers starts the shared servers of the integration tests.
//
//	servers COMMAND [ARG...]   run the command with them, then stop them
//	servers                    keep them until Ctrl-C, for tests run by hand
package main

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/celery-headroom/headroom/integration/rig"
)

func main() {
	withS3 := flag.Bool("s3", true, "start SeaweedFS too")
	flag.Parse()
	rig.Run(func(t rig.T) {
		if flag.NArg() == 0 {
			rig.StartServers(t, rig.StateFile(), *withS3)
			t.Logf("The servers in %s are up. Ctrl-C stops them.", rig.StateFile())
			for {
				time.Sleep(time.Hour)
			}
		}
		stateFile := filepath.Join(rig.TempDir(t), "servers.json")
		rig.StartServers(t, stateFile, *withS3)
		cmd := exec.Command(flag.Arg(0), flag.Args()[1:]...)
		cmd.Env = append(os.Environ(), rig.ServersVariable+"="+stateFile)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			t.Fatalf("%s: %v", flag.Arg(0), err)
		}
	})
}
