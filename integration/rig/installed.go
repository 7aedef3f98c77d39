package rig

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
)

// Root returns the directory of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// cacheDir is where scripts/provision installs.
func cacheDir() string {
	userCache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	return cmp.Or(os.Getenv("HEADROOM_CACHE"), filepath.Join(userCache, "headroom"))
}

// installed returns the path of a file in one of the provisioned environments.
func installed(t T, environment, file string) string {
	t.Helper()
	path := filepath.Join(cacheDir(), "envs", environment, file)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%s is not installed; run `scripts/provision %s` (%v)", environment, environment, err)
	}
	return path
}

// Python returns the interpreter that has the given version of Celery.
func Python(t T, celery string) string {
	t.Helper()
	return installed(t, "celery-"+celery, "bin/python")
}
