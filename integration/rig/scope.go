package rig

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// scope is a T that is not a test: the life of a program or of a test package.
type scope struct {
	failed   atomic.Bool
	mu       sync.Mutex
	cleanups []func()
}

func (s *scope) Helper()      {}
func (s *scope) Failed() bool { return s.failed.Load() }

func (s *scope) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *scope) Fatalf(format string, args ...any) {
	s.Logf(format, args...)
	s.failed.Store(true)
	runtime.Goexit()
}

func (s *scope) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

// spawn gives work a goroutine of its own, which Fatalf may end.
func spawn(work func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	return done
}

func (s *scope) close() {
	s.mu.Lock()
	cleanups := s.cleanups
	s.cleanups = nil
	s.mu.Unlock()
	for i := len(cleanups) - 1; i >= 0; i-- {
		<-spawn(cleanups[i])
	}
}

// Run is the body of a program's main: it calls work, stops all that work
// started, also on Ctrl-C, and exits with status 1 if work failed.
func Run(work func(t T)) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var program scope
	status := 0
	select {
	case <-spawn(func() { work(&program) }):
	case <-ctx.Done():
		status = 130
	}
	program.close()
	stop()
	if program.Failed() {
		status = 1
	}
	os.Exit(status)
}

var (
	packageScope *scope
	sharedValues sync.Map // key → func() any
)

// Main is the TestMain of a package that uses [Shared].
func Main(m *testing.M) {
	packageScope = new(scope)
	status := m.Run()
	packageScope.failed.Store(status != 0)
	packageScope.close()
	os.Exit(status)
}

// Shared calls build once per key and gives every test of the package its
// result. What build starts on the T that it is given lives until [Main] ends.
func Shared[V any](t T, key string, build func(t T) V) V {
	t.Helper()
	if packageScope == nil {
		t.Fatalf("rig.Shared needs: func TestMain(m *testing.M) { rig.Main(m) }")
	}
	once, _ := sharedValues.LoadOrStore(key, sync.OnceValue(func() (built any) {
		<-spawn(func() { built = build(packageScope) })
		return built
	}))
	value, ok := once.(func() any)().(V)
	if !ok {
		t.Fatalf("the shared %q could not be built; the cause is printed above", key)
	}
	return value
}
