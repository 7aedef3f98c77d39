package plugin_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/integration/rig"
)

const useInstalled = `
import pathlib, celery, celery_headroom
celery_headroom.install(celery.Celery(), store="redis://127.0.0.1/0")
print((pathlib.Path(celery_headroom.__file__).parent / "py.typed").resolve(strict=True))
`

func TestPipInstallsTheCheckoutAndItsWheel(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		dir := t.TempDir()
		run := func(command ...string) string {
			t.Helper()
			cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
			cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "PIP_DISABLE_PIP_VERSION_CHECK=1"}
			output, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("%s: %v\n%s", command, err, output)
			}
			return string(output)
		}
		// A copy, because pip builds inside the directory.
		rig.Check(t, os.CopyFS(filepath.Join(dir, "checkout"), os.DirFS(filepath.Join(rig.Root(), "python"))))
		python := rig.Python(t, pair.Celery)
		run(python, "-m", "pip", "wheel", "--no-index", "--no-build-isolation", "--no-deps", "./checkout")
		wheels, _ := filepath.Glob(filepath.Join(dir, "celery_headroom-*-py3-none-any.whl"))
		if len(wheels) != 1 {
			t.Fatalf("pip built %q", wheels)
		}
		for name, source := range map[string]string{"from-checkout": "./checkout", "from-wheel": wheels[0]} {
			run(python, "-m", "venv", "--system-site-packages", "--without-pip", name)
			python := filepath.Join(dir, name, "bin", "python")
			run(python, "-m", "pip", "install", "--no-index", "--no-build-isolation", source+"[redis,s3]")
			if where := run(python, "-c", useInstalled); !strings.Contains(where, name) {
				t.Errorf("%s: the package is at %s", name, where)
			}
		}
	})
}
