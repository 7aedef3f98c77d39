package adopt_test

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/integration/rig"
)

// shell runs commands as a user types them, and stops at the first failure.
func shell(t *testing.T, dir string, env []string, commands string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", commands)
	cmd.Dir, cmd.Env = dir, env
	return output(t, cmd)
}

// TestANewUserInstallsEachPart follows the README, outside the checkout.
func TestANewUserInstallsEachPart(t *testing.T) {
	t.Parallel()
	home, python := t.TempDir(), rig.Python(t, rig.Celery56)
	env := append(os.Environ(), "CHECKOUT="+rig.Root(), "PYTHON="+python, "MODULE="+module,
		"GOBIN="+filepath.Join(home, "bin"), "GOPRIVATE="+path.Dir(module), "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH,
		// The README's git setting, kept out of the real configuration.
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+home+"/repository.insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"GIT_ALLOW_PROTOCOL=file")
	shell(t, home, env, `
		mkdir repository service worker
		tar -C "$CHECKOUT" --exclude=./.git --exclude=./dist --exclude=./integration -cf - . | tar -C repository -xf -
		cd repository
		git init -q -b main && git add -A
		git -c user.name=test -c user.email=test@example.com commit -qm snapshot

		cd ../service
		cp ../repository/examples/bigheader/main.go .
		go mod init example.com/service
		go get "$MODULE/celery@main"
		go build -o ../bin/service .
		go install "$MODULE/cmd/headroom@main"`)

	commands := []string{"bin/headroom"}
	// The long form compiles the command anew, as a release does.
	if rig.Soak() {
		shell(t, home, env, `make -C repository dist`)
		commands = append(commands, "repository/dist/headroom-"+runtime.GOOS+"-"+runtime.GOARCH)
	} else {
		shell(t, home, env, `"$PYTHON" -m pip wheel -q --no-deps --no-index --no-build-isolation -w repository/dist repository/python`)
	}
	shell(t, home, env, `
		"$PYTHON" -m venv --system-site-packages --without-pip venv
		venv/bin/python -m pip install -q --no-index repository/dist/*.whl
		{ cat repository/examples/bigheader/tasks.py; echo 'import os, celery_headroom; celery_headroom.install(app, os.environ["HEADROOM_STORE"])'; } > worker/tasks.py
		venv/bin/python -c 'import pickle; pickle.dump({"user": 17, "history": "x" * 245_000}, open("context.pickle", "wb"))'`)

	d := deploy(t, filepath.Join(home, "venv/bin/python"), filepath.Join(home, "worker"))
	prints(mainJobAnswer)(t, d, filepath.Join(home, "bin/service"))
	for _, command := range commands {
		got := shell(t, home, d.env, command+` send reports.render --args '[42]' --header-pickle context=context.pickle --wait`)
		if !strings.Contains(got, mainJobAnswer) {
			t.Errorf("%s printed %s", command, got)
		}
	}
	if got := shell(t, home, d.env, `bin/headroom inspect headroom --json`); !strings.Contains(got, `"formats"`) {
		t.Errorf("the worker does not have the plug-in: %s", got)
	}
}
