package filestore_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/filestore"
	"github.com/celery-headroom/headroom/budget/storetest"
)

var (
	data = []byte("a header")
	key  = storetest.Key(data)
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string) *filestore.Store {
	t.Helper()
	store, err := filestore.New(dir)
	check(t, err)
	return store
}

func blobFile(t *testing.T, dir string) (string, fs.FileInfo) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, key, "*"))
	if len(paths) != 1 {
		t.Fatalf("the blob's files are %q", paths)
	}
	info, err := os.Stat(paths[0])
	check(t, err)
	return paths[0], info
}

func TestConformance(t *testing.T) { storetest.Run(t, open(t, t.TempDir())) }

func TestOnlyOwnerAndGroupHaveAccess(t *testing.T) {
	parent := t.TempDir()
	check(t, os.Chmod(parent, 0o770|fs.ModeSetgid))
	dir := filepath.Join(parent, "new")
	check(t, open(t, dir).Put(t.Context(), key, data, time.Now()))
	file, _ := blobFile(t, dir)
	for path, want := range map[string]fs.FileMode{dir: 0o770, filepath.Dir(file): 0o770, file: 0o640} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v; want %v", path, info.Mode(), err, want)
		}
	}
}

func TestPutProlongsWithoutWritingAndRepairsAShortFile(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir)
	check(t, store.Put(t.Context(), key, data, time.Unix(4e9, 0)))
	_, first := blobFile(t, dir)
	check(t, store.Put(t.Context(), key, data, time.Unix(5e9, 1)))
	path, second := blobFile(t, dir)
	if !os.SameFile(first, second) || second.Name() != "until-005000000001" {
		t.Errorf("%s became another file, %s", first.Name(), second.Name())
	}

	check(t, os.Truncate(path, 2))
	check(t, store.Put(t.Context(), key, data, time.Now()))
	got, err := store.Get(t.Context(), key)
	if repaired, _ := blobFile(t, dir); err != nil || !bytes.Equal(got, data) || repaired != path {
		t.Errorf("got %q, %v in %s", got, err, repaired)
	}
}

func TestSweepDeletesOnlyWhatIsOurs(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	const expired = "until-000000000001"
	hex := strings.Repeat
	longAgo := time.Now().Add(-48 * time.Hour)
	create := func(name string, modified time.Time) {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o770))
		check(t, os.WriteFile(path, []byte("x"), 0o600))
		check(t, os.Chtimes(path, modified, modified))
		check(t, os.Chtimes(filepath.Dir(path), longAgo, longAgo))
	}
	kept := []string{
		"notes.txt", hex("a", 64), "photos/" + expired, hex("B", 64) + "/" + expired, hex("c", 64) + "/until-1",
		key + "/.DS_Store", hex("d", 64) + "/" + expired + "/inside", ".draft-mine/" + expired,
	}
	gone := []string{hex("e", 64) + "/" + expired, ".draft-" + hex("1", 32) + "/" + expired}
	for _, name := range slices.Concat(kept, gone) {
		create(name, longAgo)
	}
	growing, linked := ".draft-"+hex("2", 32)+"/"+expired, hex("f", 64)+"/"+expired
	create(growing, time.Now())
	check(t, os.Symlink(outside, filepath.Join(dir, hex("f", 64))))
	create(linked, longAgo)

	store := open(t, dir)
	check(t, store.Put(t.Context(), key, data, longAgo))
	if swept, err := store.Sweep(t.Context()); err != nil || swept != (budget.Swept{Blobs: 2, Bytes: int64(len(data)) + 1}) {
		t.Errorf("swept %+v, %v", swept, err)
	}
	for _, name := range append(kept, growing, linked) {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			t.Error(err)
		}
	}
	for _, name := range gone {
		if _, err := os.Stat(filepath.Join(dir, filepath.Dir(name))); err == nil {
			t.Errorf("the directory of %s is still there", name)
		}
	}
}

// Each Store stands for a process: they share nothing but the directory.
func TestReadersNeverMissABlobThatIsBeingProlonged(t *testing.T) {
	dir := t.TempDir()
	check(t, open(t, dir).Put(t.Context(), key, data, time.Unix(4e9, 0)))
	var all sync.WaitGroup
	for process := range int64(4) {
		store := open(t, dir)
		all.Go(func() {
			for i := range int64(50) {
				err := store.Put(t.Context(), key, data, time.Unix(4e9+4*i+process, 0))
				_, sweepErr := store.Sweep(t.Context())
				if got, getErr := store.Get(t.Context(), key); err != nil || sweepErr != nil || !bytes.Equal(got, data) {
					t.Error(err, sweepErr, getErr)
				}
			}
		})
	}
	all.Wait()
	if _, info := blobFile(t, dir); info.Name() != "until-004000000199" {
		t.Errorf("the blob is %s", info.Name())
	}
}

func TestBadPlacesAreNamed(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(file, nil, 0o600))
	for dir, want := range map[string]string{"": "empty", file: "not a directory", "redis://:secret@h": "use Open"} {
		if _, err := filestore.New(dir); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want a mention of %q", dir, err, want)
		}
	}
	if err := open(t, t.TempDir()).Put(t.Context(), "../"+key, data, time.Now()); err == nil {
		t.Error("Put accepted a path as a key")
	}
}

func BenchmarkPut(b *testing.B) {
	store, until := open(b, b.TempDir()), time.Now().Add(time.Hour)
	value := make([]byte, 245_000)
	b.Run("new", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			check(b, store.Put(b.Context(), storetest.Key([]byte{byte(i), byte(i >> 8), byte(i >> 16)}), value, until))
		}
	})
	b.Run("shared", func(b *testing.B) {
		for b.Loop() {
			check(b, store.Put(b.Context(), key, value, until))
		}
	})
}
