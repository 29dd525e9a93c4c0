// Package testbed runs the real service and a scripted AWS on loopback, for the
// tests and benchmarks of the Go modules.
package testbed

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"
)

// patience is generous because it only ever delays a failure.
const patience = 2 * time.Minute

// Eventually waits until check returns nil, or fails the test with its last error.
func Eventually(tb testing.TB, check func() error) {
	tb.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			tb.Fatalf("still, after %v: %v", patience, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Must fails the test if err is not nil.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// RepoPath returns the path of a file in the repository.
func RepoPath(elements ...string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(here), "../../../..", filepath.Join(elements...))
}

// Process is a child process that ends with the test.
type Process struct {
	command *exec.Cmd
	exited  chan struct{}
	output  lockedBuffer
}

// StartProcess runs a program with only the given environment, so that no real
// AWS configuration can reach it. Its output is shown if the test fails.
func StartProcess(tb testing.TB, program string, env []string, args ...string) *Process {
	tb.Helper()
	p := &Process{command: exec.Command(program, args...), exited: make(chan struct{})}
	p.command.Env = append([]string{"HOME=" + tb.TempDir()}, env...)
	p.command.Stdout, p.command.Stderr = &p.output, &p.output
	if err := p.command.Start(); err != nil {
		tb.Fatalf("%v (CONTRIBUTING.md lists what the tests need)", err)
	}
	go func() {
		defer close(p.exited)
		_ = p.command.Wait() // always an error: these servers end by being killed
	}()
	tb.Cleanup(func() {
		p.Kill()
		if output := p.output.String(); tb.Failed() {
			tb.Logf("the output of %s ended:\n%s", program, output[max(0, len(output)-3000):])
		}
	})
	return p
}

// AwaitReady waits until ready returns nil, and fails at once if the process exits.
func (p *Process) AwaitReady(tb testing.TB, ready func() error) {
	tb.Helper()
	Eventually(tb, func() error {
		select {
		case <-p.exited:
			tb.Fatalf("%s ended early: %v", p.command.Path, p.command.ProcessState)
		default:
		}
		return ready()
	})
}

// Signal sends the process a signal.
func (p *Process) Signal(signal os.Signal) error { return p.command.Process.Signal(signal) }

// Kill ends the process with no warning, and waits until it has gone.
func (p *Process) Kill() {
	_ = p.command.Process.Kill() // it may have gone already
	<-p.exited
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
